//go:build linux

package torture

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/avro/ocf"
)

// icebergTable has its SQLite catalog on the volume. The reader
// follows Iceberg's specification by itself, without the library that the sink uses.
type icebergTable struct {
	catalog   *sql.DB
	warehouse warehouse
	// days holds the date column of each data file that has been read, which spares a look the other dates' files.
	days *sync.Map
}

func newIceberg(t *testing.T, a *arena) target {
	return icebergTable{openSQLite(t, filepath.Join(a.volume.path, "catalog.db")), diskWarehouse(filepath.Join(a.volume.path, "warehouse")), &sync.Map{}}
}

func newIcebergOnS3(t *testing.T, a *arena) target {
	table := icebergTable{catalog: openSQLite(t, filepath.Join(a.volume.path, "catalog.db")), days: &sync.Map{}}
	table.warehouse = storeWarehouse{newStore(t, a, table)}
	return table
}

func (t icebergTable) settings(definition int64) string {
	return fmt.Sprintf(`catalog: "sqlite:volume/catalog.db", warehouse: %q, table: test.facts, date_column: day`, t.warehouse.location()) + partitioning(definition)
}

func (icebergTable) depths() map[moment]int {
	return map[moment]int{staging: 5, ledger: 10, commit: 14, tidying: 4}
}

// window is the write of the entry that holds the run's fence, before the commit that names it.
func (icebergTable) window() place { return place{ledger, 0} }

func (t icebergTable) momentOfWrite(p *process, method, key string) moment {
	if method == http.MethodPut {
		return t.momentOf(p, call{"sync", "/" + key})
	}
	return t.momentOf(p, call{"unlink", "/" + key})
}

func (icebergTable) forward(_ step, _ request, send func() *httptest.ResponseRecorder) { send() }

func (icebergTable) momentOf(p *process, c call) moment {
	switch inCatalog := strings.Contains(c.path, "catalog.db"); {
	case !inCatalog && !strings.Contains(c.path, "/warehouse"):
		return ""
	case p.staged.Load() && (inCatalog || c.name == "sync" && strings.Contains(c.path, "/metadata/")):
		return commit
	case c.name == "unlink" && !inCatalog:
		return tidying
	case strings.Contains(c.path, "/data/"):
		return staging
	}
	return ledger
}

type icebergMetadata struct {
	UUID       string `json:"table-uuid"`
	location   string
	text       []byte
	Properties map[string]string
	Current    int64 `json:"current-snapshot-id"`
	Snapshots  []struct {
		ID   int64  `json:"snapshot-id"`
		List string `json:"manifest-list"`
	}
}

// metadata is zero if there is no table yet.
func (t icebergTable) metadata() (m icebergMetadata, err error) {
	for last := ""; ; {
		locations, err := texts(t.catalog, "SELECT metadata_location FROM iceberg_tables WHERE table_name = 'facts'")
		if len(locations) == 0 {
			return m, err
		}
		// Only so many old metadata files are kept.
		if m.text, err = t.warehouse.readFile(locations[0]); err == nil {
			m.location = locations[0]
			err = json.Unmarshal(m.text, &m)
			return m, err
		} else if locations[0] == last {
			return m, err
		}
		last = locations[0]
	}
}

// avroRecord is a map because the decoder wants a struct to have every field of the file.
type avroRecord = map[string]any

type dayRow struct {
	Day int32 `parquet:"day,optional,date"`
}

func (t icebergTable) read(_ context.Context, date int) (r reading, err error) {
	m, err := t.metadata()
	if err != nil {
		return voidIfLocked(r, err)
	}
	files, err := m.dataFiles(t.warehouse)
	midnight, _ := time.Parse(time.DateOnly, dateName(date))
	day := dayRow{int32(midnight.Unix() / 86_400)}
	for _, file := range files {
		if days, known := t.days.Load(file); known && !slices.Contains(days.([]dayRow), day) {
			continue
		}
		rows, rowsErr := recordsOf(t.warehouse, file, decodeParquet[row])
		days, daysErr := recordsOf(t.warehouse, file, decodeParquet[dayRow])
		if err := errors.Join(rowsErr, daysErr); err != nil {
			return r, err
		}
		t.days.Store(file, days)
		for i, one := range rows {
			if days[i] == day {
				r.rows = append(r.rows, one)
			}
		}
	}
	return r, err
}

// dataFiles returns the files of the current snapshot.
func (m icebergMetadata) dataFiles(w warehouse) (files []string, err error) {
	var manifests []avroRecord
	for _, snapshot := range m.Snapshots {
		if snapshot.ID == m.Current {
			if manifests, err = recordsOf(w, snapshot.List, decodeAvro); err != nil {
				return nil, err
			}
		}
	}
	for _, manifest := range manifests {
		entries, err := recordsOf(w, manifest["manifest_path"].(string), decodeAvro)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			const deleted = 2
			if entry["status"].(int32) != deleted {
				files = append(files, entry["data_file"].(avroRecord)["file_path"].(string))
			}
		}
	}
	return files, nil
}

func recordsOf[T any](w warehouse, location string, decode func([]byte) ([]T, error)) ([]T, error) {
	data, err := w.readFile(location)
	if err != nil {
		return nil, err
	}
	return decodeOnce(data, decode)
}

func decodeAvro(data []byte) (all []avroRecord, err error) {
	file, err := ocf.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for {
		var record avroRecord
		if err := file.Decode(&record); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all = append(all, record)
	}
}

func (t icebergTable) entry(date int) ([]byte, error) {
	m, err := t.metadata()
	name := m.Properties["idem.entry."+dateName(date)]
	if name == "" {
		return nil, err
	}
	return t.warehouse.readFile(t.warehouse.location() + "/test.db/facts.idem/" + m.UUID + "/" + dateName(date) + "/" + name)
}

var icebergStored = regexp.MustCompile(`^test\.db/facts(\.idem|/data)/[-\w]+/[-\d]+/([^/]+)`)

func (t icebergTable) leftovers(handles map[string]bool) (left []string, err error) {
	table, err := t.metadata()
	if err != nil {
		return nil, err
	}
	named := append([]byte(table.location), table.text...)
	for _, snapshot := range table.Snapshots {
		manifests, err := recordsOf(t.warehouse, snapshot.List, decodeAvro)
		if err != nil {
			return nil, err
		}
		for _, manifest := range manifests {
			named = append(named, manifest["manifest_path"].(string)...)
		}
	}
	names, err := t.warehouse.names()
	for _, name := range names {
		if strings.HasPrefix(name, "test.db/facts/metadata/") && bytes.Contains(named, []byte(name)) {
			continue
		}
		// The metadata names each date's entry, and the staging that each snapshot has committed.
		m := icebergStored.FindStringSubmatch(name)
		if m == nil || !handles[m[2]] && (!bytes.Contains(table.text, []byte(m[2])) || m[1] == ".idem" && !strings.HasPrefix(m[2], "entry-")) {
			left = append(left, name)
		}
	}
	return left, err
}
