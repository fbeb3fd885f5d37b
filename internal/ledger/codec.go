package ledger

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/idemdata/idem/internal/fault"
)

// Format is the version of everything that a ledger stores.
const Format = 1

// Encode returns the head as it is stored.
func (h Head) Encode() ([]byte, error) {
	h.Format = Format
	return json.Marshal(h)
}

// Encode returns the entry as it is stored.
func (e Entry) Encode() ([]byte, error) {
	e.Format = Format
	return json.Marshal(e)
}

// DecodeHead reads a stored head. A corrupt one is as good as none, since the
// next run records owner and schema again. The only error is a newer format.
func DecodeHead(data []byte, place string) (Head, error) {
	if err := CheckFormat(data, place); err != nil {
		return Head{}, err
	}
	var h Head
	if json.Unmarshal(data, &h) != nil || h.Format != Format {
		h = Head{}
	}
	return h, nil
}

// DecodeEntry reads a stored entry. A corrupt one comes back empty, with Lost
// set, so that the date counts as unmanaged. The only error is a newer format.
func DecodeEntry(data []byte, place string) (Entry, error) {
	if err := CheckFormat(data, place); err != nil {
		return Entry{}, err
	}
	var e Entry
	cause := json.Unmarshal(data, &e)
	if cause == nil {
		cause = e.validate()
	}
	if cause != nil {
		e = Entry{Lost: fmt.Sprintf("the ledger at %s is corrupt (%v)", place, cause)}
	}
	return e, nil
}

// CheckFormat refuses a stored JSON object whose "format" is newer than this build knows.
func CheckFormat(data []byte, place string) error {
	var stored struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(data, &stored) == nil && stored.Format > Format {
		return fault.Errorf(fault.Storage, "%s has ledger format %d, and this idem knows formats up to %d: upgrade idem", place, stored.Format, Format)
	}
	return nil
}

// validate matters because sinks build paths and table names from handles.
func (e *Entry) validate() error {
	if e.Format != Format {
		return errors.New("it has no format version")
	}
	if _, ok := (Fence{Ledger: e.ID}).Retiring().Fence(); !ok && (e.ID != "" || e.Current != nil) {
		return fmt.Errorf("%q is no ledger ID", e.ID)
	}
	for _, home := range e.Homes() {
		if _, ok := home.Fence(); !ok {
			return fmt.Errorf("%q is no version's name", home)
		}
	}
	return nil
}
