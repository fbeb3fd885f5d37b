package ledger

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
)

// Fence orders the runs of one date: the one with the higher number wins.
type Fence struct {
	// Ledger is the random ID of the date's entry, so that numbers from a lost one count for nothing.
	Ledger string `json:"ledger"`
	N      int64  `json:"n"`
}

// Handle names content that a sink keeps out of readers' sight: staging, or a
// retired version. It is at most 42 lower-case letters, digits and
// underscores, and no two dates, runs or attempts share one.
type Handle string

// Published stands for what readers see, where a Handle is expected.
const Published Handle = ""

var handleSyntax = regexp.MustCompile(`^([0-9a-f]{16})_([0-9]{1,16})_([0-9a-f]{8}|old)$`)

// NewStaging returns a fresh handle for one attempt's staging.
func (f Fence) NewStaging() Handle {
	return Handle(fmt.Sprintf("%s_%d_%s", f.Ledger, f.N, randomHex(4)))
}

// Retiring returns the handle under which this run keeps the content that it replaces.
func (f Fence) Retiring() Handle { return Handle(fmt.Sprintf("%s_%d_old", f.Ledger, f.N)) }

// Fence returns the fence of the run that made h. It reports false if h is no handle.
func (h Handle) Fence() (Fence, bool) {
	m := handleSyntax.FindStringSubmatch(string(h))
	if m == nil {
		return Fence{}, false
	}
	n, _ := strconv.ParseInt(m[2], 10, 64)
	return Fence{Ledger: m[1], N: n}, true
}

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	_, _ = rand.Read(b) // never fails
	return hex.EncodeToString(b)
}
