package text

import "testing"

func TestShorten(t *testing.T) {
	for _, c := range []struct {
		s                string
		limit            int
		byBytes, byRunes string
	}{
		{"", 0, "", ""},
		{"abc", 3, "abc", "abc"},
		{"abcd", 3, "abc…", "abc…"},
		{"ééé", 3, "é…", "ééé"},
		{"日本語", 2, "…", "日本…"},
	} {
		if got := Shorten(c.s, c.limit); got != c.byBytes {
			t.Errorf("Shorten(%q, %d) = %q, want %q", c.s, c.limit, got, c.byBytes)
		}
		if got := ShortenRunes(c.s, c.limit); got != c.byRunes {
			t.Errorf("ShortenRunes(%q, %d) = %q, want %q", c.s, c.limit, got, c.byRunes)
		}
	}
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("é\tb\x1b[2J\n"), `é b\x1b[2J\n`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
