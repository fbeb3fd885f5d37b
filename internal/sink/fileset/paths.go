package fileset

import (
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
)

// The names that a ledger has on disk and in a bucket alike.
const (
	// Suffix turns a folder's name into that of the ledger beside it. Alone, it names the ledger inside.
	Suffix      = ".idem"
	HeadFile    = "head.json"
	DatesDir    = "dates"
	EntryFile   = "entry.json"
	rejectedDir = "rejected"
	// manifestExt and rejectsExt follow a version's handle in the names of its manifest and quarantine.
	manifestExt = ".json"
	rejectsExt  = ".jsonl"
)

// Paths says where one date's files are, on a disk or in a bucket.
type Paths struct {
	// Published is the folder that readers see.
	Published string
	// Dir holds the date's entry, staging and retired versions.
	Dir string
	// Rejected is a copy of the published version's quarantine, where people can find it.
	Rejected string
}

// NewPaths returns the paths of a date, given its published folder and the ledger's.
func NewPaths(date period.Period, published, ledgerDir string) Paths {
	return Paths{
		Published: published,
		Dir:       ledgerDir + "/" + DatesDir + "/" + date.String(),
		Rejected:  ledgerDir + "/" + rejectedDir + "/" + date.RunID() + rejectsExt,
	}
}

func (p Paths) EntryPath() string                   { return p.Dir + "/" + EntryFile }
func (p Paths) VersionDir(h ledger.Handle) string   { return p.Dir + "/" + string(h) }
func (p Paths) ManifestPath(h ledger.Handle) string { return p.VersionDir(h) + manifestExt }
func (p Paths) RejectsPath(h ledger.Handle) string  { return p.VersionDir(h) + rejectsExt }

// StagingGone is the error for staging that was swept or altered before it was published.
func (p Paths) StagingGone() error {
	return fault.Errorf(fault.Moved, "the output that was staged in %s is gone or no longer whole", p.Dir)
}
