package fileset

import (
	"fmt"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
)

const differencesShown = 8

// Differences names the first few ways in which found, which may be nil,
// departs from m. It compares contents only where found has digests.
func (m *Manifest) Differences(found *Manifest) []string {
	if found == nil {
		return []string{"all of its files are missing"}
	}
	var shown []string
	count := 0
	note := func(format string, args ...any) {
		count++
		if count <= differencesShown {
			shown = append(shown, fmt.Sprintf(format, args...))
		}
	}
	for _, want := range m.Files {
		switch got, ok := found.Find(want.Name); {
		case !ok:
			note("%q is missing", want.Name)
		case got.Bytes < want.Bytes:
			note("%q is cut to %d of its %d bytes", want.Name, got.Bytes, want.Bytes)
		case got.Bytes > want.Bytes, got.Digest != "" && got.Digest != want.Digest:
			note("%q is altered", want.Name)
		}
	}
	for _, got := range found.Files {
		if _, ok := m.Find(got.Name); !ok {
			note("%q is extra", got.Name)
		}
	}
	if count > differencesShown {
		shown = append(shown, fmt.Sprintf("and %d more", count-differencesShown))
	}
	return shown
}

// Inspect compares what a date's folder holds with the version it should hold.
// If that version's manifest is lost, the ledger's own summary stands in for it.
func Inspect(found *Manifest, want *ledger.Version, manifest *Manifest) sink.Inspection {
	result := sink.Inspection{Occupied: found != nil}
	switch {
	case want == nil:
	case found == nil || manifest.Describes(want):
		result.Damage = manifest.Differences(found)
	default:
		got := found.Output()
		if got.Files != want.Output.Files || got.Bytes != want.Output.Bytes {
			result.Damage = []string{fmt.Sprintf("it holds %d bytes in %d files, and should hold %d in %d",
				got.Bytes, got.Files, want.Output.Bytes, want.Output.Files)}
		} else if found.hasDigests() && got.Digest != want.Output.Digest {
			result.Damage = []string{"its files are not the ones that were published"}
		}
	}
	return result
}

// hasDigests reports whether every file has a digest.
func (m *Manifest) hasDigests() bool {
	for _, f := range m.Files {
		if f.Digest == "" {
			return false
		}
	}
	return true
}
