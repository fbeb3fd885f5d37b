package parquet

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/idemdata/idem/internal/fault"
)

func TestArrowKeepsItsOwnCodecs(t *testing.T) {
	for c := range compress.Compression(256) {
		codec, err := compress.GetCodec(c)
		if err == nil && !strings.HasPrefix(reflect.TypeOf(codec).PkgPath(), "github.com/apache/arrow-go/") {
			t.Errorf("the codec for %v is %T", c, codec)
		}
	}
}

// arrowFile has arrow-go write b in small pages and row groups.
func arrowFile(t *testing.T, b arrow.RecordBatch, codec compress.Compression, version arrowparquet.DataPageVersion) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := pqarrow.NewFileWriter(b.Schema(), &out, arrowparquet.NewWriterProperties(
		arrowparquet.WithCompression(codec), arrowparquet.WithDataPageVersion(version), arrowparquet.WithDictionaryPageSizeLimit(2000),
		arrowparquet.WithDataPageSize(500), arrowparquet.WithBatchSize(50), arrowparquet.WithMaxRowGroupLength(700),
	), pqarrow.DefaultWriterProps())
	must(t, err)
	must(t, w.Write(b))
	must(t, w.Close())
	return out.Bytes()
}

// asOlderLZ4 relabels a file's LZ4_RAW as LZ4, which is what some writers called it.
func asOlderLZ4(t *testing.T, content []byte) []byte {
	t.Helper()
	r, err := file.NewParquetReader(bytes.NewReader(content))
	must(t, err)
	footer := r.MetaData()
	for _, group := range footer.RowGroups {
		for _, column := range group.Columns {
			must(t, column.MetaData.Codec.UnmarshalText([]byte("LZ4")))
		}
	}
	encoded, err := footer.Serialize(t.Context())
	must(t, err)
	return slices.Concat(content[:footer.GetSourceFileSize()], encoded, binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), []byte(magic))
}

func TestPagesOfBothVersionsInSnappyAndLZ4(t *testing.T) {
	b := randomBatch(1, 2000, []arrow.Field{field("n", intType), field("s", textType), field("l", arrow.ListOf(intType))},
		[]spread{{9, 0.2}, {1 << 40, 0.2}, {500, 0.2}})
	for _, version := range []arrowparquet.DataPageVersion{arrowparquet.DataPageV1, arrowparquet.DataPageV2} {
		for _, content := range [][]byte{
			arrowFile(t, b, compress.Codecs.Snappy, version),
			asOlderLZ4(t, arrowFile(t, b, compress.Codecs.Lz4Raw, version)),
		} {
			wantLines(t, lines(t, sourceOf(t, content)), lines(t, whole(b)))
		}
	}
}

func TestHadoopPageOfSeveralBlocks(t *testing.T) {
	codec, err := compress.GetCodec(compress.Codecs.Lz4Raw)
	must(t, err)
	var stored, want []byte
	for _, word := range []string{"first", "second"} {
		plain := bytes.Repeat([]byte(word), 50)
		block := codec.Encode(nil, plain)
		stored = binary.BigEndian.AppendUint32(stored, uint32(len(plain)))
		stored = binary.BigEndian.AppendUint32(stored, uint32(len(block)))
		stored, want = append(stored, block...), append(want, plain...)
	}
	if got, err := decodeLZ4(make([]byte, len(want)), stored); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSnappyBlockCannotClaimGigabytes(t *testing.T) {
	b := fromJSON(t, `[{"s":"some words"}]`, field("s", textType))
	content := arrowFile(t, b, compress.Codecs.Snappy, arrowparquet.DataPageV1)
	// The dictionary's block is its size, 14, and then a literal of that length.
	at := bytes.Index(content, []byte("\x0e\x34\x0a\x00\x00\x00some words"))
	if at < 0 {
		t.Fatal("the file does not have the expected block")
	}
	binary.PutUvarint(content[at:], 2_000_000_000)
	before := allocated()
	_, err := chunksOf(bytes.NewReader(content), len(content))
	wantFault(t, err, fault.Data, "in.parquet", "2000000000")
	if cost := allocated() - before; cost > maxBufferBytes {
		t.Errorf("refusing it cost %d bytes", cost)
	}
}

func TestTheRegisteredLZ4CodecDecodesAndRefuses(t *testing.T) {
	raw, err := compress.GetCodec(compress.Codecs.Lz4Raw)
	must(t, err)
	want := bytes.Repeat([]byte("word"), 50)
	if got, err := compress.Decode(olderLZ4{raw}, make([]byte, len(want)), raw.Encode(nil, want)); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := compress.Decode(olderLZ4{raw}, make([]byte, len(want)), []byte("\xff\xff\xff")); err == nil {
		t.Error("a damaged block was decoded")
	}
}
