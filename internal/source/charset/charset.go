// Package charset turns a text file into UTF-8, whatever it was saved as, and
// never replaces a byte that it cannot read: it points it out.
//
// Encodings that announce themselves are decoded as the file is read. UTF-8 and
// Windows-1252 look alike until the first byte beyond ASCII, which may lie
// anywhere, so they are told apart piece by piece: see Reader.Settle.
package charset

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/transform"

	"github.com/idemdata/idem/internal/fault"
)

const (
	utf8Name    = "utf-8"
	westernName = "windows-1252"
	headBytes   = 4096
)

// Reader reads a file without its byte-order mark, in a form in which every
// byte below 0x80 is an ASCII character.
type Reader struct {
	file     string
	text     io.Reader
	source   *counter
	codec    Codec
	settled  bool
	declared bool
}

// Open looks at the start of r. setting is the pipeline's encoding, or empty to
// detect it. A file that is not text is refused.
func Open(file string, r io.Reader, setting string) (*Reader, error) {
	t := &Reader{file: file, source: &counter{r: r}, declared: setting != ""}
	t.text = t.source
	head := make([]byte, headBytes)
	n, _, err := t.Fill(head)
	if err != nil {
		return nil, err
	}
	head = head[:n]
	if kind := binaryKind(head); kind != "" {
		return nil, fault.Errorf(fault.Data, "%s is %s", file, kind)
	}

	// A byte-order mark outranks the setting, so that one setting can serve a
	// folder in which some files have been saved again.
	name, mark := byMark(head)
	switch {
	case name != "":
	case setting == "":
		name = byZeros(head)
	default:
		if name, err = canonical(setting, head); err != nil {
			return nil, err
		}
	}
	if name == "" && looksBinary(head) {
		return nil, fault.Errorf(fault.Data, "%s holds binary data, not text; export it as CSV or JSON, or set encoding if it is text", file)
	}

	t.text = io.MultiReader(bytes.NewReader(head[mark:]), t.source)
	t.codec, t.settled = Codec{name: name}, name != ""
	if name == "" || name == utf8Name {
		t.codec.name = utf8Name
	} else if units, ok := wideEncodings[name]; ok {
		t.text = transform.NewReader(t.text, units)
	} else if name == westernName {
		t.codec.western = true
	} else {
		t.text = transform.NewReader(t.text, transform.Chain(lookUp(name).NewDecoder(), unreplace{}))
	}
	return t, nil
}

// Fill reads until p is full or the file ends.
func (t *Reader) Fill(p []byte) (n int, end bool, err error) {
	for n < len(p) {
		more, err := t.text.Read(p[n:])
		n += more
		if err == io.EOF { // a wrapped EOF is a cut stream
			return n, true, nil
		}
		if err != nil {
			return n, false, fmt.Errorf("reading %s: %w", t.file, err)
		}
	}
	return n, false, nil
}

// Unread puts back text that Fill returned. The reader keeps the slice.
func (t *Reader) Unread(text []byte) {
	t.text = io.MultiReader(bytes.NewReader(text), t.text)
}

// Progress returns how many of the file's own bytes were read since the last call.
func (t *Reader) Progress() int64 {
	n := t.source.n
	t.source.n = 0
	return n
}

// Settle returns the codec for the next piece of text, which must not end inside
// a character. The first piece that is not ASCII settles the file's encoding.
func (t *Reader) Settle(piece []byte) Codec {
	if !t.settled && asciiPrefix(piece) < len(piece) {
		t.settled = true
		if looksWestern(piece) {
			t.codec = Codec{name: westernName, western: true, guessed: true}
		}
	}
	return t.codec
}

// Guesses returns a new map that holds the encoding, unless it was set.
func (t *Reader) Guesses() map[string]string {
	if t.declared {
		return map[string]string{}
	}
	return map[string]string{"encoding": t.codec.name}
}

// counter counts bytes, and reads nothing more after the end.
type counter struct {
	r   io.Reader
	n   int64
	err error
}

func (c *counter) Read(p []byte) (n int, err error) {
	if c.err == nil {
		n, c.err = c.r.Read(p)
		c.n += int64(n)
	}
	return n, c.err
}

// canonical returns the usual name of the encoding that a setting means.
func canonical(setting string, head []byte) (string, error) {
	name := strings.ToLower(strings.TrimSpace(setting))
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(name) {
	case "utf8", "utf8sig", "utf8bom":
		return utf8Name, nil
	case "windows1252", "cp1252", "latin1", "iso88591", "ansi":
		return westernName, nil
	case "utf16":
		if byZeros(head) == "utf-16be" {
			return "utf-16be", nil
		}
		return "utf-16le", nil
	case "utf16le":
		return "utf-16le", nil
	case "utf16be":
		return "utf-16be", nil
	case "utf32", "utf32le":
		return "utf-32le", nil
	case "utf32be":
		return "utf-32be", nil
	}
	if lookUp(name) == nil {
		return "", fault.Errorf(fault.Settings, "encoding %q is unknown; use a name such as utf-8, utf-16, windows-1252 or shift_jis", setting)
	}
	return name, nil
}

func lookUp(name string) encoding.Encoding {
	for _, spelling := range []string{name, strings.ReplaceAll(name, "_", "-")} {
		if e, err := htmlindex.Get(spelling); err == nil && e != encoding.Replacement {
			return e
		}
		if e, err := ianaindex.IANA.Encoding(spelling); err == nil && e != nil {
			return e
		}
	}
	return nil
}
