//go:build linux

package torture

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro/ocf"
)

// icebergTable has its SQLite catalog and its warehouse on the volume. The reader
// follows Iceberg's specification by itself, without the library that the sink uses.
type icebergTable struct {
	catalog   *sql.DB
	warehouse string
}

func newIceberg(t *testing.T, a *arena) target {
	return icebergTable{openSQLite(t, filepath.Join(a.volume.path, "catalog.db")), filepath.Join(a.volume.path, "warehouse")}
}

func (icebergTable) settings(definition int64) string {
	return `catalog: "sqlite:volume/catalog.db", warehouse: volume/warehouse, table: test.facts, date_column: day` + partitioning(definition)
}

func (icebergTable) depths() map[moment]int {
	return map[moment]int{staging: 5, ledger: 10, commit: 14, tidying: 4}
}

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
	location   string
	text       []byte
	Properties map[string]string
	Current    int64 `json:"current-snapshot-id"`
	Snapshots  []struct {
		ID   int64  `json:"snapshot-id"`
		List string `json:"manifest-list"`
	}
}

func localPath(location string) string { return strings.TrimPrefix(location, "file://") }

// metadata is zero if there is no table yet.
func (t icebergTable) metadata() (m icebergMetadata, err error) {
	for last := ""; ; {
		locations, err := texts(t.catalog, "SELECT metadata_location FROM iceberg_tables WHERE table_name = 'facts'")
		if len(locations) == 0 {
			return m, err
		}
		// Only so many old metadata files are kept.
		if m.text, err = os.ReadFile(localPath(locations[0])); err == nil {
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
	files, err := m.dataFiles()
	day, _ := time.Parse(time.DateOnly, dateName(date))
	for _, file := range files {
		rows, rowsErr := recordsOf(file, decodeParquet[row])
		days, daysErr := recordsOf(file, decodeParquet[dayRow])
		if err := errors.Join(rowsErr, daysErr); err != nil {
			return r, err
		}
		for i, one := range rows {
			if int64(days[i].Day)*86_400 == day.Unix() {
				r.rows = append(r.rows, one)
			}
		}
	}
	return r, err
}

// dataFiles returns the files of the current snapshot.
func (m icebergMetadata) dataFiles() (files []string, err error) {
	var manifests []avroRecord
	for _, snapshot := range m.Snapshots {
		if snapshot.ID == m.Current {
			if manifests, err = recordsOf(snapshot.List, decodeAvro); err != nil {
				return nil, err
			}
		}
	}
	for _, manifest := range manifests {
		entries, err := recordsOf(manifest["manifest_path"].(string), decodeAvro)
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

func recordsOf[T any](location string, decode func([]byte) ([]T, error)) ([]T, error) {
	data, err := os.ReadFile(localPath(location))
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
	return os.ReadFile(filepath.Join(t.warehouse, "test.db/facts.idem", dateName(date), name))
}

var icebergStored = regexp.MustCompile(`^test\.db/facts(\.idem|/data)/[-\d]+/([^/]+)`)

func (t icebergTable) leftovers(handles map[string]bool) (left []string, err error) {
	table, err := t.metadata()
	if err != nil {
		return nil, err
	}
	named := append([]byte(table.location), table.text...)
	for _, snapshot := range table.Snapshots {
		manifests, err := recordsOf(snapshot.List, decodeAvro)
		if err != nil {
			return nil, err
		}
		for _, manifest := range manifests {
			named = append(named, manifest["manifest_path"].(string)...)
		}
	}
	err = fs.WalkDir(os.DirFS(t.warehouse), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(name, "test.db/facts/metadata/") && bytes.Contains(named, []byte(name)) {
			return err
		}
		// The metadata names each date's entry, and the staging that each snapshot has committed.
		m := icebergStored.FindStringSubmatch(name)
		if m == nil || !handles[m[2]] && (!bytes.Contains(table.text, []byte(m[2])) || m[1] == ".idem" && !strings.HasPrefix(m[2], "entry-")) {
			left = append(left, name)
		}
		return nil
	})
	return left, err
}
