package definition

import (
	"maps"
	"slices"

	"github.com/idemdata/idem/pipeline"
)

// Earlier returns what Reading gave before allow_new_columns was set or some bare types were declared,
// each with the columns declared since. The ledger holds only digests, so this tries the likely edits:
// all the types, those beside aliases or optional, and a bounded number of others, the smallest first.
func Earlier(s pipeline.Source) map[string][]string {
	const most = 1024
	var typed, drifted []string
	for _, name := range slices.Sorted(maps.Keys(s.Columns)) {
		if c := s.Columns[name]; c.Type != "" && len(c.Formats) == 0 && c.Timezone == "" {
			if typed = append(typed, name); c.Optional || len(c.Aliases) > 0 {
				drifted = append(drifted, name)
			}
		}
	}
	edits, limit := [][]string{nil}, min(most, 64*most/(len(s.Columns)+1))
	for i := 0; i < len(edits) && len(edits) < limit; i++ {
		for _, name := range typed {
			if edit := edits[i]; len(edits) < limit && (len(edit) == 0 || name > edit[len(edit)-1]) {
				edits = append(edits, append(slices.Clip(edit), name))
			}
		}
	}
	earlier := map[string][]string{}
	for _, edit := range append(edits, typed, drifted) {
		before := s
		before.Columns = maps.Clone(s.Columns)
		for _, name := range edit {
			delete(before.Columns, name)
		}
		earlier[Reading(before)] = edit
		before.AllowNewColumns = false
		earlier[Reading(before)] = edit
	}
	return earlier
}
