package parquet

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// sparkMarks is what Spark says in a footer about how it wrote dates and times.
type sparkMarks struct {
	// wrote says that Spark wrote the file, so that INT96 holds instants.
	wrote bool
	// julian says that old dates may be in the Julian calendar, as all were before Spark 3.1.
	julian bool
}

func sparkMarksOf(entries metadata.KeyValueMetadata) sparkMarks {
	has := func(key string) bool { return entries.FindValue("org.apache.spark."+key) != nil }
	version := entries.FindValue("org.apache.spark.version")
	wrote := version != nil || has("sql.parquet.row.metadata")
	old := wrote && (version == nil || len(*version) > 1 && (*version)[1] == '.' && *version < "3.1")
	return sparkMarks{wrote, old || has("legacyDateTime") || has("legacyINT96")}
}

const julianWarning = "Spark wrote it in its legacy calendar, so the dates before 1582-10-15 and the times before 1900 in the column %.80q " +
	"may be off by up to ten days: write it again with Spark's datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED"

// hasOldDates reports whether an array has a value, at any depth, on which Spark's two calendars may differ.
func hasOldDates(values arrow.Array) bool {
	const gregorianStart, year1900 = -141427, -25567 // days from 1970
	var old func(row int) bool
	switch a := values.(type) {
	case *array.Date32:
		old = func(row int) bool { return a.Value(row) < gregorianStart }
	case *array.Timestamp:
		perSecond := 1e9 / int64(a.DataType().(*arrow.TimestampType).Unit.Multiplier())
		old = func(row int) bool { return int64(a.Value(row))/perSecond < year1900*secondsPerDay }
	case array.ListLike:
		return hasOldDates(a.ListValues())
	case *array.Struct:
		for i := range a.NumField() {
			if hasOldDates(a.Field(i)) {
				return true
			}
		}
	}
	for row := 0; old != nil && row < values.Len(); row++ {
		if values.IsValid(row) && old(row) {
			return true
		}
	}
	return false
}
