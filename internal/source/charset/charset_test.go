package charset

import (
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

func TestValidUTF8AgreesWithTheStandard(t *testing.T) {
	valid := func(text []byte) bool {
		_, invalid := Decoder{name: utf8Name}.Decode(text)
		return invalid == nil
	}
	edges := []byte{'a', 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0}
	text := []byte(strings.Repeat("a", 131))
	for _, at := range []int{0, 61, 63, 127} {
		for first := range 256 {
			for _, second := range edges {
				for _, third := range edges {
					for _, fourth := range edges {
						copy(text[at:], []byte{byte(first), second, third, fourth})
						if valid(text) != utf8.Valid(text) || valid(text[:at+2]) != utf8.Valid(text[:at+2]) {
							t.Fatalf("% x at %d", text[at:at+4], at)
						}
					}
				}
			}
		}
		copy(text[at:], "aaaa")
	}
}

func TestDecoding(t *testing.T) {
	const japanese = "名前,住所\n山田太郎,東京都千代田区丸の内一丁目\n"
	bare, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(japanese)
	if err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("=\xd8\x00\xdea\x00", 3000)
	for _, c := range []struct {
		file, setting, want string
		invalid             int
	}{
		{file: bare, want: japanese},
		{file: "\xff\xfe" + long, want: strings.Repeat("😀a", 3000)},
		{file: "\xff\xfe\xfd\xff", want: "\ufffd"},
		{file: "\xff\xfea\x00\x00\xd8b\x00", want: `a\xffb`, invalid: 1},
		{file: "\xff\xfea\x00b", want: `a\xff`, invalid: 1},
		{file: "\xff\xfe\xfd\xff\x00\xdc\x00\xdc\n\x00\xfd\xff\n\x00\x00\xd8", want: "\ufffd\\xff\n\ufffd\n\\xff", invalid: 2},
		{file: "\x00\x00\xfe\xff\x00\x00\xff\xfd\x00\x11\x00\x00", want: "\ufffd\\xff", invalid: 1},
		{file: "a\x00\x00\x00", setting: "UTF_32", want: "a"},
		{file: "\x80\x81", setting: "ANSI", want: "€\u0081"},
		{file: "\xe9\n\x81 \x81\n", want: "é\n\\x81 \\x81\n", invalid: 1},
		{file: "\x00a\x00b", setting: "UTF-16", want: "ab"},
		{file: "\ufeffé", setting: "windows-1252", want: "é"},
		{file: "a,b\nx\x00,y\x00\n", want: "a,b\nx\x00,y\x00\n"},
		{file: "\xe9", setting: "utf-8", want: `\xe9`, invalid: 1},
		{file: "p\xe4\xe4\xe4\xe4 \xab\xa0\xc9t\xe9\xa0!", want: "pääää «\u00a0Été\u00a0!"},
		{file: "\xcc\xee\xf1\xea", setting: "cp1251", want: "Моск"},
		{file: "a\x93\x8c\xfd", setting: "shift_jis", want: `a東\xff`, invalid: 1},
	} {
		r, err := Open("in", strings.NewReader(c.file), c.setting)
		if err != nil {
			t.Errorf("%.40q: %v", c.file, err)
			continue
		}
		buffer := make([]byte, 1<<16)
		n, end, err := r.Fill(buffer)
		r.Detect(buffer[:n])
		text, invalid := r.Decoder().Decode(buffer[:n])
		if got := Printable(text); err != nil || !end || got != c.want || len(invalid) != c.invalid {
			t.Errorf("%.40q: got %.40q with flaws at %d, %v", c.file, got, invalid, err)
		}
	}
}
