package csv

import (
	"io"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/source/raw"
)

// endless repeats a text for ever.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	rows := "a,b\n" + strings.Repeat("1,2\n", 99)
	for _, c := range []struct {
		start, repeated, want string
		within                int
	}{
		{"", "x", "line 1: a field is longer", 3 * raw.MaxFieldBytes},
		{"", "x,", "line 1: the row has more than", 4 * pieceBytes},
		{rows, "x", "line 101: a field is longer", 2 * raw.MaxFieldBytes},
		{rows, ",", "line 101: the row has more than", 4 * pieceBytes},
		{rows + "3,\"", "4,5\n", "line 101: a quote opens here", 2 * raw.MaxFieldBytes},
		{rows, strings.Repeat("x", 1<<20) + ",", "line 101: the row is longer", raw.MaxRowBytes + 4*pieceBytes},
	} {
		rest := &endless{text: strings.Repeat(c.repeated, 1+4096/len(c.repeated))}
		_, err := readAll("in.csv", io.MultiReader(strings.NewReader(c.start), rest), settings{}, 0)
		if fault.KindOf(err) != fault.Data || !strings.Contains(err.Error(), c.want) || rest.read > c.within {
			t.Errorf("got %v after %d bytes, want %q", err, rest.read, c.want)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	longest := strings.Repeat("x", raw.MaxFieldBytes)
	if got, err := read("a,b\n1,\""+longest+"\"\n2,y\n", settings{}); err != nil || len(got.rows) != 2 || got.rows[0][1] != longest {
		t.Errorf("a field at the limit: %d rows, %v", len(got.rows), err)
	}
	if _, err := read("a,b\n1,x"+longest+"\n", settings{}); err == nil || !strings.Contains(err.Error(), "line 2: a field is longer") {
		t.Errorf("a field past the limit: %v", err)
	}
	widest := strings.Repeat("x,", raw.MaxColumns-1) + "x\n"
	if got, err := read(widest+strings.ToUpper(widest), settings{}); err != nil || len(got.names) != raw.MaxColumns || len(got.rows) != 1 {
		t.Errorf("columns at the limit: %d, %v", len(got.names), err)
	}
	if _, err := read("x,"+widest, settings{}); err == nil || !strings.Contains(err.Error(), "line 1: the row has more than") {
		t.Errorf("columns past the limit: %v", err)
	}
}
