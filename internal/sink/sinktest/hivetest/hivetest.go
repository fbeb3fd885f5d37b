// Package hivetest reads and writes the conformance suite's rows as Hive-style
// Parquet files, the way another tool would: without idem's own encoder.
package hivetest

import (
	"bytes"
	"path"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink/sinktest"
)

type record struct {
	ID  int64 `parquet:"id,optional"`
	Day int32 `parquet:"day,optional,date"`
}

// Rows returns the rows in a folder's files, given by relative name. It fails
// the test on any file but an empty _SUCCESS and Parquet in a state's folder.
func Rows(t testing.TB, files map[string][]byte) []sinktest.Row {
	t.Helper()
	var rows []sinktest.Row
	for name, data := range files {
		if name == "_SUCCESS" && len(data) == 0 {
			continue
		}
		state, ok := strings.CutPrefix(path.Dir(name), sinktest.StateColumn+"=")
		records, err := parquet.Read[record](bytes.NewReader(data), int64(len(data)))
		if !ok || err != nil || path.Ext(name) != ".parquet" {
			t.Fatalf("the date's folder holds %q, which is no partition's Parquet file (%v)", name, err)
		}
		for _, r := range records {
			rows = append(rows, sinktest.Row{ID: r.ID, State: state})
		}
	}
	return rows
}

// Files returns a folder that holds rows, by relative name.
func Files(t testing.TB, date period.Period, rows []sinktest.Row) map[string][]byte {
	t.Helper()
	byState := map[string][]record{}
	for _, row := range rows {
		byState[row.State] = append(byState[row.State], record{row.ID, int32(date.Start.Unix() / 86_400)})
	}
	files := map[string][]byte{}
	for state, records := range byState {
		var file bytes.Buffer
		if err := parquet.Write(&file, records); err != nil {
			t.Fatal(err)
		}
		files[sinktest.StateColumn+"="+state+"/data_0.parquet"] = file.Bytes()
	}
	return files
}
