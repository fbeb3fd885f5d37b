package fileset

import (
	"io"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
)

// CheckHandle fails for a malformed handle, which must not become part of a path.
func CheckHandle(h ledger.Handle) error {
	if _, ok := h.Fence(); !ok {
		return fault.Errorf(fault.Settings, "%q is no version's name", h)
	}
	return nil
}

// HandleOf returns the version that a name in a date's part of the ledger
// belongs to: that of its folder, its manifest or its quarantine.
func HandleOf(name string) (ledger.Handle, bool) {
	h := ledger.Handle(strings.TrimSuffix(strings.TrimSuffix(name, manifestExt), rejectsExt))
	_, ok := h.Fence()
	return h, ok
}

// CorruptExt ends the name under which an unreadable entry is kept.
func CorruptExt(now time.Time) string {
	return ".corrupt-" + now.UTC().Format("20060102T150405.000000000")
}

// Rejects returns the content's quarantine from its start, or nil if it has none.
func Rejects(content sink.Content) (io.Reader, error) {
	if content.Rejects == nil {
		return nil, nil
	}
	rejects, err := content.Rejects()
	if rejects == nil || err != nil {
		return nil, err
	}
	if _, err := rejects.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return rejects, nil
}

// CheckIntact fails unless found is the content of a retired version.
func CheckIntact(found *Manifest, version ledger.Version, manifest *Manifest, place string) error {
	if problems := damage(found, &version, manifest); problems != nil {
		return fault.Errorf(fault.Storage, "the earlier version in %s is damaged, and cannot be restored: %s. "+
			"Run the date again instead", place, problems[0])
	}
	return nil
}
