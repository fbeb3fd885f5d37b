package parquet

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/source/raw"
)

// checkFooter validates the counts and offsets that the decoder does not. It returns
// the row groups that have rows, and the number of rows.
func checkFooter(footer *metadata.FileMetaData, size int64) (groups []int, rows int64, err error) {
	leaves := footer.Schema.NumColumns()
	for i := range leaves {
		// A list or a map takes two levels of the path.
		if leaf := footer.Schema.Column(i); len(leaf.ColumnPath())-int(leaf.MaxRepetitionLevel()) > raw.MaxNesting+1 {
			return nil, 0, fault.Errorf(fault.Data, "column %q is nested more than %d deep, which is the limit",
				leaf.ColumnPath()[0], raw.MaxNesting)
		}
	}
	for i, group := range footer.RowGroups {
		if group.NumRows == 0 {
			continue
		}
		rows += group.NumRows
		if group.NumRows < 0 || rows < 0 || leaves == 0 || len(group.Columns) != leaves {
			return nil, 0, fmt.Errorf("row group %d does not fit the schema", i+1)
		}
		for leaf, chunk := range group.Columns {
			meta := chunk.MetaData
			switch {
			case chunk.GetFilePath() != "":
				return nil, 0, errors.New("it only describes rows that are in other files")
			case meta == nil || chunk.CryptoMetadata != nil:
				return nil, 0, errors.New("a column is encrypted or missing")
			case meta.DataPageOffset < 0 || meta.DataPageOffset > size || meta.TotalCompressedSize <= 0 || meta.TotalCompressedSize > size:
				return nil, 0, fmt.Errorf("row group %d lies outside the file", i+1)
			case footer.Schema.Column(leaf).MaxRepetitionLevel() == 0 && meta.NumValues != group.NumRows:
				return nil, 0, fmt.Errorf("the columns of row group %d differ in length", i+1)
			}
		}
		groups = append(groups, i)
	}
	// Some old writers left the total at zero.
	if total := footer.GetNumRows(); total != rows && total != 0 {
		return nil, 0, fmt.Errorf("it counts %d rows, and its row groups %d", total, rows)
	}
	return groups, rows, nil
}
