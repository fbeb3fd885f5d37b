package fileset

import (
	"fmt"

	"github.com/idemdata/idem/internal/ledger"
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

// damage names the ways in which found departs from the version want. If that
// version's manifest is lost, the ledger's own summary stands in for it.
func damage(found *Manifest, want *ledger.Version, manifest *Manifest) []string {
	if found == nil || manifest.Describes(want) {
		return manifest.Differences(found)
	}
	got, out := found.Output(), want.Output
	if got.Files != out.Files || got.Bytes != out.Bytes {
		return []string{fmt.Sprintf("it holds %d bytes in %d files, and should hold %d in %d", got.Bytes, got.Files, out.Bytes, out.Files)}
	}
	if found.hasDigests() && got.Digest != out.Digest {
		return []string{"its files are not the ones that were published"}
	}
	return nil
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
