//go:build linux

package torture

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
)

const (
	dateCount    = 4
	pipelineName = "torture"
	pipelineFile = "torture.yaml"
	// keep is above 1, so that a late attempt still finds something to bring back.
	keep = 2
)

// Dates are numbered from 0.
func dateName(date int) string { return fmt.Sprintf("2024-03-%02d", date+1) }
func runID(date int) string    { return fmt.Sprintf("202403%02d", date+1) }

const noDate = -1

var datePattern = regexp.MustCompile(`2024-?03-?0([1-4])\b`)

func dateIn(text string) int {
	if m := datePattern.FindStringSubmatch(text); m != nil {
		return int(m[1][0] - '1')
	}
	return noDate
}

// version names a date's content by what it is made from. Both numbers count
// from 1, only grow, and are in every row.
type version struct{ input, definition int64 }

func (v version) String() string {
	return fmt.Sprintf("input %d, definition %d", v.input, v.definition)
}

type row struct {
	Input      int64  `parquet:"input_no,optional"`
	Definition int64  `parquet:"definition_no,optional"`
	ID         int64  `parquet:"id,optional"`
	Region     string `parquet:"region,optional"`
	Amount     int64  `parquet:"amount,optional"`
}

func (r row) version() version { return version{r.Input, r.Definition} }

func sorted(rows []row) []row {
	return slices.SortedFunc(slices.Values(rows), func(a, b row) int { return cmp.Compare(a.ID, b.ID) })
}

var regions = []string{"north", "south", "east", "west", "centre"}

// inputRows makes an input. They grow, shrink and change their partitions, and some are empty.
func inputRows(date int, input int64) []row {
	random := rand.New(rand.NewPCG(*seed, uint64(input)*dateCount+uint64(date)))
	size := 20 + random.IntN(200)
	switch random.IntN(16) {
	case 0:
		return nil
	case 1:
		size *= 10
	}
	first, spread := random.IntN(len(regions)), 1+random.IntN(3)
	rows := make([]row, size)
	for i := range rows {
		rows[i] = row{Input: input, ID: int64(i), Region: regions[(first+random.IntN(spread))%len(regions)], Amount: random.Int64N(1e9)}
	}
	return rows
}

func inputFile(date int, input int64) []byte {
	file := bytes.NewBufferString("input_no,id,region,amount\n")
	for _, r := range inputRows(date, input) {
		fmt.Fprintf(file, "%d,%d,%s,%d\n", r.Input, r.ID, r.Region, r.Amount)
	}
	return file.Bytes()
}

func definitionFile(definition int64, sink string) []byte {
	return fmt.Appendf(nil, `name: %s
source:
  path: in/{date}.csv
  columns: {input_no: int, id: int, region: text, amount: int}
transform:
  - sql: SELECT *, %d::BIGINT AS definition_no FROM input WHERE id %% 7 <> %[2]d %% 7
sink: {%s, keep: %d}
`, pipelineName, definition, sink, keep)
}

// outputRows is what the definition makes of the input, in the order of IDs.
func outputRows(date int, v version) []row {
	rows := slices.DeleteFunc(inputRows(date, v.input), func(r row) bool { return r.ID%7 == v.definition%7 })
	for i := range rows {
		rows[i].Definition = v.definition
	}
	return rows
}
