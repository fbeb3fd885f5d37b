package model

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro/ocf"

	"github.com/idemdata/idem/internal/testenv/s3test"
	"github.com/idemdata/idem/internal/testenv/sqltest"
)

// The sinks are read as their users would read them, with none of idem's code.

const secondsInDay = 24 * 60 * 60

// open makes the databases and the bucket that the setup needs, and loads the pipeline.
func (h *history) open(server *s3test.Server) {
	if h.sink == toPostgres {
		h.db = sqltest.Postgres(h)
	} else if h.sink == toSQLite || h.feed.isTable() {
		h.db = sqltest.SQLite(h)
	}
	switch h.feed {
	case datedTable:
		h.db.Do("CREATE TABLE raw (id bigint, day date, shop text, amount double precision)")
	case wholeTable:
		h.db.Do("CREATE TABLE raw (id bigint, shop text, amount double precision)")
	}
	if h.keyed {
		h.tell("the sink's table has the primary key id")
		h.db.Do("CREATE TABLE facts (id bigint PRIMARY KEY, day date, shop text, amount double precision, note text)")
	} else if h.step == balance {
		h.db.Do("CREATE TABLE facts (day date, balance bigint)")
	}
	switch h.sink {
	case toFolder:
		h.readSink = h.readFolders
	case toS3:
		h.bucket = server.Bucket(h)
		h.readSink = func() [days]content { return h.decodeFolders(server.Files(h, h.bucket+"/out")) }
	case toIceberg:
		h.readSink = h.readIceberg
	default:
		h.readSink = h.readTable
	}
	h.load()
	h.Cleanup(func() {
		if h.job != nil {
			h.must(h.job.Close())
		}
	})
}

func (h *history) readFolders() [days]content {
	files := map[string][]byte{}
	out := os.DirFS(h.path("out"))
	names, err := fs.Glob(out, "*/*")
	h.must(err)
	for _, name := range names {
		files[name], err = fs.ReadFile(out, name)
		h.must(err)
	}
	return h.decodeFolders(files)
}

func (h *history) decodeFolders(files map[string][]byte) (dates [days]content) {
	for name, data := range files {
		if folder, base, _ := strings.Cut(name, "/"); base != "_SUCCESS" {
			c, file := &dates[h.dateNamed(folder)], h.decodeParquet(data)
			c.records, c.types = append(c.records, file.records...), file.types
		}
	}
	return dates
}

func (h *history) dateNamed(name string) int {
	for date := range days {
		if name == dateName(date) {
			return date
		}
	}
	h.fail("the sink has rows of the date %q", name)
	return 0
}

// byDay divides a table's rows into dates.
func (h *history) byDay(table content) (dates [days]content) {
	for _, r := range table.records {
		c := &dates[h.dateNamed(r["day"])]
		c.records, c.types = append(c.records, r), table.types
	}
	return dates
}

// typeNames translates the types of Parquet, Iceberg and the databases. Any other keeps its own name.
var typeNames = map[string]string{
	"int(64,true)": "int", "int64": "int", "int8": "int", "integer": "int", "bigint": "int", "long": "int",
	"double": "float", "double precision": "float", "float8": "float", "real": "float", "string": "text",
}

func typeName(spelt string) string {
	if name, ok := typeNames[strings.ToLower(spelt)]; ok {
		return name
	}
	return strings.ToLower(spelt)
}

func (h *history) decodeParquet(data []byte) content {
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	h.must(err)
	c := content{types: map[string]string{}}
	fields := file.Schema().Fields()
	for _, field := range fields {
		c.types[field.Name()] = typeName(field.Type().String())
	}
	for _, group := range file.RowGroups() {
		reader, rows := group.Rows(), make([]parquet.Row, group.NumRows())
		if n, err := reader.ReadRows(rows); n < len(rows) {
			h.fail("read %d of a Parquet file's %d rows: %v", n, len(rows), err)
		}
		for _, values := range rows {
			r := record{}
			for i, v := range values {
				switch name := fields[i].Name(); {
				case v.IsNull():
				case c.types[name] == "date":
					r[name] = time.Unix(int64(v.Int32())*secondsInDay, 0).UTC().Format(time.DateOnly)
				case v.Kind() == parquet.Double:
					r[name] = strconv.FormatFloat(v.Double(), 'f', -1, 64)
				default:
					r[name] = strings.Clone(v.String())
				}
			}
			c.records = append(c.records, r)
		}
		h.must(reader.Close())
	}
	return c
}

func (h *history) readTable() (dates [days]content) {
	if len(h.db.Tables("facts")) == 0 {
		return dates
	}
	rows, err := h.db.Query("SELECT * FROM facts")
	h.must(err)
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	h.must(err)
	table := content{types: map[string]string{}}
	values, into := make([]any, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		table.types[column.Name()], into[i] = typeName(column.DatabaseTypeName()), &values[i]
	}
	for rows.Next() {
		h.must(rows.Scan(into...))
		r := record{}
		for i, value := range values {
			if day, ok := value.(time.Time); ok {
				r[columns[i].Name()] = day.Format(time.DateOnly)
			} else if value != nil {
				r[columns[i].Name()] = fmt.Sprint(value)
			}
		}
		table.records = append(table.records, r)
	}
	h.must(rows.Err())
	return h.byDay(table)
}

// readIceberg goes from the catalog to the data files of the current snapshot, as the specification says.
func (h *history) readIceberg() (dates [days]content) {
	if _, err := os.Stat(h.path("catalog.db")); err != nil {
		return dates
	}
	catalog, err := sql.Open("sqlite", h.path("catalog.db"))
	h.must(err)
	defer catalog.Close()
	var location string
	if err = catalog.QueryRow("SELECT metadata_location FROM iceberg_tables").Scan(&location); errors.Is(err, sql.ErrNoRows) {
		return dates
	}
	h.must(err)
	var metadata struct {
		Schema  int `json:"current-schema-id"`
		Schemas []struct {
			ID     int `json:"schema-id"`
			Fields []struct{ Name, Type string }
		}
		Snapshot  int64 `json:"current-snapshot-id"`
		Snapshots []struct {
			ID   int64  `json:"snapshot-id"`
			List string `json:"manifest-list"`
		}
	}
	h.must(json.Unmarshal(h.readLocation(location), &metadata))
	table := content{types: map[string]string{}}
	for _, schema := range metadata.Schemas {
		for _, field := range schema.Fields {
			if schema.ID == metadata.Schema {
				table.types[field.Name] = typeName(field.Type)
			}
		}
	}
	for _, snapshot := range metadata.Snapshots {
		if snapshot.ID != metadata.Snapshot {
			continue
		}
		for _, manifest := range h.readAvro(snapshot.List) {
			for _, entry := range h.readAvro(manifest["manifest_path"].(string)) {
				const deleted = 2
				if entry["status"].(int32) != deleted {
					data := h.readLocation(entry["data_file"].(map[string]any)["file_path"].(string))
					table.records = append(table.records, h.decodeParquet(data).records...)
				}
			}
		}
	}
	return h.byDay(table)
}

func (h *history) readLocation(location string) []byte {
	data, err := os.ReadFile(filepath.Clean(strings.TrimPrefix(location, "file://")))
	h.must(err)
	return data
}

func (h *history) readAvro(location string) (all []map[string]any) {
	file, err := ocf.NewReader(bytes.NewReader(h.readLocation(location)))
	h.must(err)
	defer file.Close()
	for {
		var one map[string]any
		if err = file.Decode(&one); errors.Is(err, io.EOF) {
			return all
		}
		h.must(err)
		all = append(all, one)
	}
}
