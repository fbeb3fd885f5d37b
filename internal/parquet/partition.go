package parquet

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/hive"
	"github.com/idemdata/idem/internal/parquet/column"
	"github.com/idemdata/idem/internal/schema"
)

// maxFolderBytes is the longest name that common filesystems take. It holds for
// buckets too, so that their folders can be copied to a disk.
const maxFolderBytes = 255

// partition is one folder's rows.
type partition struct {
	// folder is empty, or ends in a slash.
	folder string
	// groups are the row groups not yet written. All but the last are full.
	groups []*rowGroup
	// streams says that full row groups are written at once, and do not wait for the last row.
	streams bool
	output  output
}

// partitioner finds each row's partition.
type partitioner struct {
	keys       []Key
	grouper    *column.Grouper
	byNumber   []*partition
	byFolder   map[string]*partition
	partitions []*partition
}

func newPartitioner(s *arrow.Schema, partitionBy []string) (*partitioner, error) {
	r := &partitioner{byFolder: map[string]*partition{}}
	var fields []arrow.Field
	for _, name := range partitionBy {
		place, err := schema.Find(batch.Names(s), name)
		if err != nil {
			return nil, fault.Errorf(fault.Settings, "partition_by: %w", err)
		}
		field := s.Field(place)
		key := Key{Name: field.Name, Type: batch.TypeOf(field.Type), Place: place, Meaning: meaningOf(field)}
		switch {
		case r.isKey(place):
			return nil, fault.Errorf(fault.Settings, "partition_by names column %q twice; name it once", key.Name)
		case keyType(key.Type) == nil:
			return nil, fault.Errorf(fault.Settings, "partition_by: column %q is of type %s, which cannot name a folder; cast it to text",
				key.Name, key.Type)
		case key.Name == "" || len(hive.Folder(key.Name, "x", false)) > maxFolderBytes:
			return nil, fault.Errorf(fault.Settings, "partition_by: the name of column %.60q is empty or too long for a folder; rename it",
				key.Name)
		}
		r.keys, fields = append(r.keys, key), append(fields, field)
	}
	if len(r.keys) == s.NumFields() {
		return nil, fault.Errorf(fault.Settings, "partition_by names every column, which leaves none for the files to hold; leave one out")
	}
	keySchema, err := column.NewSchema(fields)
	if err != nil {
		return nil, err
	}
	r.grouper = column.NewGrouper(keySchema)
	return r, nil
}

func (r *partitioner) isKey(place int) bool {
	return slices.ContainsFunc(r.keys, func(key Key) bool { return key.Place == place })
}

// assignRows sets numbers to indexes into byNumber, for the rows of b from first on.
func (r *partitioner) assignRows(b arrow.RecordBatch, first int, numbers []uint32) error {
	columns := make([]arrow.Array, len(r.keys))
	defer batch.Release(columns)
	for i, key := range r.keys {
		columns[i] = array.NewSlice(b.Column(key.Place), int64(first), int64(first+len(numbers)))
	}
	clear(numbers)
	if err := r.grouper.Group(columns, numbers); err != nil {
		return err
	}
	for row, number := range numbers {
		for int(number) >= len(r.byNumber) {
			r.byNumber = append(r.byNumber, nil)
		}
		if r.byNumber[number] != nil {
			continue
		}
		var err error
		if r.byNumber[number], err = r.partitionOf(columns, row); err != nil {
			return err
		}
	}
	return nil
}

func (r *partitioner) partitionOf(columns []arrow.Array, row int) (*partition, error) {
	var path strings.Builder
	for i, key := range r.keys {
		folder, err := folderOf(key.Name, columns[i], row)
		if err != nil {
			return nil, fault.Errorf(fault.Data,
				"column %q has a value that cannot name a folder: %w; change such values in a transform, or partition by another column",
				key.Name, err)
		}
		path.WriteString(folder + "/")
	}
	p := r.byFolder[path.String()] // null and empty share a folder
	if p == nil {
		p = &partition{folder: path.String(), groups: []*rowGroup{{}}}
		r.byFolder[p.folder], r.partitions = p, append(r.partitions, p)
	}
	return p, nil
}

func folderOf(name string, values arrow.Array, row int) (string, error) {
	if values.DataType().ID() == arrow.NULL || values.IsNull(row) {
		return hive.Folder(name, "", true), nil
	}
	text, err := formatKey(values, row)
	if err != nil {
		return "", err
	}
	folder := hive.Folder(name, text, false)
	switch {
	case text == hive.Null:
		return "", errors.New("readers take the text " + hive.Null + " for null")
	case !utf8.ValidString(text):
		return "", fmt.Errorf("%.40q is not UTF-8", text)
	case len(folder) > maxFolderBytes:
		return "", fmt.Errorf("%.40q… makes a name of %d bytes, and the limit is %d", text, len(folder), maxFolderBytes)
	}
	return folder, nil
}
