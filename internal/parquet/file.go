package parquet

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/parquet/column"
)

const (
	magic = "PAR1"
	// createdBy has the version of the file format, and not idem's, so that an upgrade does not change the files' bytes.
	createdBy = "idem version 1"
)

// output is the files of one partition.
type output struct {
	files []File
	// file is the one being written, if any.
	file *outputFile
}

type outputFile struct {
	File
	to     io.WriteCloser
	sum    digest.Hasher
	buffer *bufio.Writer
	// groups is the footer's list of row groups. Encoded, it takes a fraction of the memory.
	groups     bytes.Buffer
	groupCount int32
}

// write leaves errors to the buffer, which keeps the first for Flush.
func (f *outputFile) write(b []byte) {
	_, _ = f.buffer.Write(b)
	f.Bytes += int64(len(b))
}

var fileBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 128<<10) }}

// fileWriter puts row groups into files. It may work on several partitions at once.
type fileWriter struct {
	limits
	target Target
	// A footer is a format.FileMetaData. These are its encoded fields before and
	// after the rows and the row groups, which are the same in all files.
	footerStart, footerEnd []byte
}

var compact = new(thrift.CompactProtocol)

func newFileWriter(fields []arrow.Field, stored *column.Schema, to Target, sizes limits) (*fileWriter, error) {
	start, startErr := thrift.Marshal(compact, &struct {
		Version int32                  `thrift:"1,required"`
		Schema  []format.SchemaElement `thrift:"2,required"`
	}{1, stored.Elements})
	// The protocol spells a field's number as the step from the one before: these are 5 to 7.
	end, endErr := thrift.Marshal(compact, &struct {
		Metadata  []format.KeyValue    `thrift:"1,optional"`
		CreatedBy string               `thrift:"2,optional"`
		Orders    []format.ColumnOrder `thrift:"3,optional"`
	}{arrowSchemaEntry(fields), createdBy, slices.Repeat([]format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}, len(stored.Leaves))})
	if err := cmp.Or(startErr, endErr); err != nil {
		return nil, fmt.Errorf("encoding the Parquet schema: %w", err)
	}
	return &fileWriter{limits: sizes, target: to, footerStart: bytes.TrimSuffix(start, []byte{byte(thrift.STOP)}), footerEnd: end}, nil
}

// append adds a row group to a partition's file. It starts a file if need be, and ends one that is large enough.
func (fw *fileWriter) append(ctx context.Context, p *partition, group encodedGroup) error {
	if p.output.file == nil {
		name := fmt.Sprintf("%spart-%05d.parquet", p.folder, len(p.output.files))
		to, err := fw.target.Create(ctx, name)
		if err != nil {
			return fmt.Errorf("creating %q: %w", name, err)
		}
		f := &outputFile{File: File{Name: name}, to: to, sum: digest.New(), buffer: fileBuffers.Get().(*bufio.Writer)}
		f.buffer.Reset(io.MultiWriter(f.sum, to))
		f.write([]byte(magic))
		p.output.file = f
	}
	f := p.output.file
	meta := format.RowGroup{Columns: group.columns, NumRows: group.rows, FileOffset: f.Bytes, Ordinal: int16(f.groupCount)}
	for i, pages := range group.pages {
		chunk := &group.columns[i].MetaData
		if chunk.DataPageOffset > 0 {
			chunk.DictionaryPageOffset = f.Bytes
		}
		chunk.DataPageOffset += f.Bytes
		meta.TotalByteSize += chunk.TotalUncompressedSize
		meta.TotalCompressedSize += chunk.TotalCompressedSize
		f.write(pages.Bytes())
		pages.Release()
	}
	f.Rows += group.rows
	f.groupCount++
	_, err := f.buffer.Write(nil)
	if err = cmp.Or(err, thrift.NewEncoder(compact.NewWriter(&f.groups)).Encode(&meta)); err != nil {
		return fmt.Errorf("writing %q: %w", f.Name, err)
	}
	const maxGroups = 1 << 14 // their ordinals have 16 bits
	if f.Bytes >= fw.fileBytes || int64(f.groups.Len()) >= fw.footerBytes || f.groupCount == maxGroups {
		return fw.finish(&p.output)
	}
	return nil
}

// finish ends the file that is being written, if there is one.
func (fw *fileWriter) finish(o *output) error {
	f := o.file
	if f == nil {
		return nil
	}
	var rows bytes.Buffer
	w := compact.NewWriter(&rows)
	err := cmp.Or(
		w.WriteField(thrift.Field{ID: 1, Delta: true, Type: thrift.I64}),
		w.WriteInt64(f.Rows),
		w.WriteField(thrift.Field{ID: 1, Delta: true, Type: thrift.LIST}),
		w.WriteList(thrift.List{Size: f.groupCount, Type: thrift.STRUCT}))
	footer := slices.Concat(fw.footerStart, rows.Bytes(), f.groups.Bytes(), fw.footerEnd)
	f.write(footer)
	f.write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), magic...))

	err = cmp.Or(err, f.buffer.Flush())
	o.file = nil // until here, a panic leaves the file to the writer's cleanUp
	f.buffer.Reset(nil)
	fileBuffers.Put(f.buffer)
	if err = cmp.Or(err, f.to.Close()); err != nil {
		return fmt.Errorf("writing %q: %w", f.Name, err)
	}
	f.Digest = f.sum.String()
	o.files = append(o.files, f.File)
	if index, ok := fw.target.(Index); ok {
		return index.Record(f.File, footer)
	}
	return nil
}
