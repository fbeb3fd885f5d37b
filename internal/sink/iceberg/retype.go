package iceberg

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
)

// mayRetype reports whether a column of a table that idem created is text only because it has had no values.
// One that the table is or was partitioned by stays as it is, since manifests refer to it.
func (s *Sink) mayRetype(files *storage, t *table.Table, field iceberg.NestedField) (bool, error) {
	if field.Type != iceberg.PrimitiveTypes.String || field.Required || schema.Fold(field.Name) == schema.Fold(s.dateColumn) ||
		slices.ContainsFunc(t.Metadata().PartitionSpecs(), func(spec iceberg.PartitionSpec) bool { return len(spec.FieldsBySourceID(field.ID)) > 0 }) {
		return false, nil
	}
	values, err := s.bind(t.Metadata(), files, nil).Scan(table.WithRowFilter(iceberg.NotNull(iceberg.Reference(field.Name))),
		table.WithSelectedFields(field.Name), table.WithLimit(1)).ToArrowTable(files.ctx)
	if err != nil {
		return false, s.explain("reading", err)
	}
	defer values.Release()
	if values.NumRows() == 0 {
		return true, nil
	}
	head, err := s.headOf(t)
	if err == nil && head.WroteAsText(field.Name) {
		err = fault.Errorf(fault.Data, "the column %q of %s is text only because it had no values at first, and Iceberg cannot convert those that it has now: "+
			"backfill into a new table, or keep it as text with source.columns or a cast", field.Name, s.place())
	}
	return false, err
}

// retype gives the table's text columns without values the types that they have in columns.
// Iceberg cannot change such a type, so a new column takes the name and place of the old one.
func (s *Sink) retype(files *storage, tx *table.Transaction, columns []iceberg.NestedField) error {
	before, err := tx.StagedTable()
	if err != nil {
		return err
	}
	if _, created := before.Properties()[partitionProperty]; !created {
		return nil
	}
	fields := before.Schema().Fields()
	for i, field := range fields {
		column, err := findField(columns, field.Name)
		if err != nil || column.Type == iceberg.PrimitiveTypes.String {
			continue
		}
		if may, err := s.mayRetype(files, before.Table, field); err != nil {
			return err
		} else if !may {
			continue
		}
		name := []string{field.Name}
		if err = tx.UpdateSchema(true, false).DeleteColumn(name).Commit(); err == nil {
			add := tx.UpdateSchema(true, false).AddColumn(name, column.Type, field.Doc, false, nil)
			if i+1 < len(fields) {
				add = add.MoveBefore(name, []string{fields[i+1].Name})
			}
			err = add.Commit()
		}
		if err != nil {
			return fault.Errorf(fault.Data, "giving the column %q of %s its type: %w", field.Name, s.place(), err)
		}
	}
	return nil
}
