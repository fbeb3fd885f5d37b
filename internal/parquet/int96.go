package parquet

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	parquetschema "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/idemdata/idem/internal/fault"
)

// int96AsBytes has the decoder hand over Spark's and Impala's timestamps as the
// twelve bytes that they are. It would make nanoseconds of them, which end in
// the year 2262, and 9999-12-31 is a common value.
func int96AsBytes(footer *metadata.FileMetaData) error {
	const int96, fixedBytes = 3, 7 // their type is internal to arrow-go
	changed := false
	for _, element := range footer.FileMetaData.Schema {
		if element.Type != nil && *element.Type == int96 {
			*element.Type, element.TypeLength, changed = fixedBytes, new(int32(arrowparquet.Int96SizeBytes)), true
		}
	}
	if !changed {
		return nil
	}
	root, err := parquetschema.FromParquet(footer.FileMetaData.Schema)
	if err == nil {
		footer.Schema = parquetschema.NewSchema(root.(*parquetschema.GroupNode))
	}
	return err
}

// hasNanoseconds returns a function that reads an INT96 leaf through, to see whether microseconds would lose digits.
func (r *fileReader) hasNanoseconds(f *file.Reader) func(leaf int) (bool, error) {
	return func(leaf int) (bool, error) {
		values, def, rep := make([]arrowparquet.FixedLenByteArray, batchRows), make([]int16, batchRows), make([]int16, batchRows)
		for _, group := range r.groups {
			chunk, err := f.RowGroup(group).Column(leaf)
			if err != nil {
				return false, err
			}
			for chunk.HasNext() {
				levels, n, err := chunk.(*file.FixedLenByteArrayColumnChunkReader).ReadBatch(batchRows, values, def, rep)
				if err != nil || levels == 0 {
					return false, errors.Join(err, errors.New("a page of timestamps is damaged"))
				}
				for _, value := range values[:n] {
					if int64(binary.LittleEndian.Uint64(value))%1000 != 0 {
						return true, chunk.Close()
					}
				}
			}
			if err := errors.Join(chunk.Err(), chunk.Close()); err != nil {
				return false, err
			}
		}
		return false, nil
	}
}

// fromInt96 reads nanoseconds of the day, and a Julian day. Microseconds wrap around as they did when Spark wrote them.
func fromInt96(unit arrow.TimeUnit) func(array.Builder, []byte) error {
	const julianEpoch = 2440588
	return func(to array.Builder, value []byte) error {
		nanoseconds := int64(binary.LittleEndian.Uint64(value))
		seconds := (int64(int32(binary.LittleEndian.Uint32(value[8:]))) - julianEpoch) * secondsPerDay
		ticks := seconds*1e6 + nanoseconds/1000
		if unit == arrow.Nanosecond {
			moment := time.Unix(seconds, nanoseconds)
			ticks = moment.UnixNano()
			if !time.Unix(0, ticks).Equal(moment) {
				return fault.Errorf(fault.Data,
					"it has both nanoseconds and the year %d, and no type holds both; export it in microseconds",
					moment.UTC().Year())
			}
		}
		to.(*array.TimestampBuilder).Append(arrow.Timestamp(ticks))
		return nil
	}
}
