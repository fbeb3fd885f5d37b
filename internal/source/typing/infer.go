package typing

import (
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
)

// inferSchema returns the schema that reads every value seen so far.
func (c *schemaStats) inferSchema() (schema.Schema, error) {
	columns := make(schema.Schema, len(c.entries))
	sharedMark := c.commonMark()
	var ambiguous *ambiguousOrder
	for i, e := range c.entries {
		optional, err := c.mayLack(e, len(c.bound) > 0, c.Source.AllowNewColumns)
		if err != nil && c.mayVary(e.name) && (e.known != nil || len(c.bound) == 0) { // a new column is here only if dropUnused has spared it
			optional = e.known == nil
		} else if err != nil {
			return nil, err
		}
		if given, ok := c.given(e.key); ok {
			columns[i], err = c.withFormat(e, given, sharedMark)
		} else {
			columns[i], err = c.infer(e, sharedMark)
			columns[i].Untyped = e.values == 0 && len(e.types) == 0 && columns[i].Type == schema.Text && !c.StrictTypes
		}
		if err == nil {
			columns[i].Type, err = c.withFields(e, columns[i].Type)
		}
		if open, ok := errors.AsType[*ambiguousOrder](err); ok {
			ambiguous = ambiguous.and(open)
		} else if err != nil {
			return nil, err
		}
		columns[i].Name, columns[i].Optional = e.name, optional
	}
	if err := c.checkDeclared(columns); err != nil {
		return nil, err
	}
	if ambiguous != nil {
		return nil, &fault.Error{Kind: fault.Data, Err: ambiguous}
	}
	return c.withStandIns(columns), nil
}

func (c *schemaStats) checkDeclared(columns schema.Schema) error {
	for _, key := range slices.Sorted(maps.Keys(c.declared)) {
		if c.byKey[key] != nil || len(c.entries) == 0 || c.Source.Columns[c.declared[key].name].Optional {
			continue
		}
		if _, found := TypeAt(columns, key); found {
			continue
		}
		_, err := schema.Find(columns.Names(), c.declared[key].name)
		return fault.Errorf(fault.Settings, "columns: %w. If only some dates have it, add optional: true to it, or its other name under aliases", err)
	}
	return nil
}

// withFormat finds how this input writes a column whose type is given.
func (c *schemaStats) withFormat(e *columnStats, column schema.Column, sharedMark int) (schema.Column, error) {
	switch {
	case len(c.declared[e.key].dateFormats) > 0:
	case isNumber(column.Type):
		column = c.withEarlierMarks(e, column, sharedMark)
		mark, err := c.chooseMark(e, column, sharedMark)
		return c.withMarks(column, &e.numbers[mark], mark), err
	case isDateOrTimestamp(column.Type) || c.isDateColumn(e.key) && column.Type == schema.Text:
		o, err := c.chooseOrder(e, column)
		if e.known == nil || o != noOrder && o != orderOf(column.Formats) {
			column.Formats = e.dates.formats(o)
		}
		return column, err
	}
	return column, nil
}

// infer finds the narrowest type that holds every value of a column as it is.
func (c *schemaStats) infer(e *columnStats, sharedMark int) (schema.Column, error) {
	column, err := c.inferText(e, sharedMark)
	types := e.types
	if e.values == 0 && len(types) == 0 && len(e.nullTypes) > 0 {
		types = e.nullTypes[:1]
	}
	if err != nil || len(types) == 0 {
		return column, err
	}
	common := types[0]
	if e.values > 0 {
		common = batch.ArrowType(column.Type)
	}
	huge := e.hugeIntegers || e.numbers[0].beyondFloat
	for _, t := range types {
		wider := widen(common, t, huge)
		if wider == nil {
			return column, fault.Errorf(fault.Data,
				"the column %q is %s in one part of the input and %s in another: give it one type, or declare it as text under columns",
				shorten(e.name), batch.TypeOf(common), batch.TypeOf(t))
		}
		common = wider
	}
	column.Type = batch.TypeOf(common)
	if column.Type == schema.Text {
		column = schema.Column{Type: schema.Text}
	}
	return column, nil
}

func (c *schemaStats) inferText(e *columnStats, sharedMark int) (schema.Column, error) {
	text := schema.Column{Type: schema.Text}
	switch {
	case e.values == 0:
		return text, nil
	case e.allDates() || c.isDateColumn(e.key) && e.dates.fits > 0:
		column := schema.Column{Type: e.dates.narrowest()}
		o, err := c.chooseOrder(e, column)
		column.Formats = e.dates.formats(o)
		return column, err
	case e.allBooleans() && e.noes == e.values: // NO alone may be Norway
		return text, nil
	case e.allBooleans():
		return schema.Column{Type: schema.Bool}, nil
	case !e.allNumbers(0) && !e.allNumbers(1):
		return text, nil
	}
	column := c.withEarlierMarks(e, schema.Column{}, sharedMark)
	mark, err := c.chooseMark(e, column, sharedMark)
	if err != nil || !c.readsAsNumbers(e, mark) {
		return text, err
	}
	if column.Type = e.numberType(mark); column.Type == schema.Text {
		return text, nil
	}
	// Where only the earlier dates tell that 2.500 is whole, their fractions must still fit.
	if column.Type == schema.Int && column.Decimal+column.Thousands != "" && c.earlierNumbers[e.key].Type != schema.Int &&
		e.majorityMark() == noMark && e.numberType(1-mark) == schema.Float {
		column.Type = schema.Float
	}
	return c.withMarks(column, &e.numbers[mark], mark), nil
}

func (p *profile) numberType(mark int) schema.Type {
	q := &p.numbers[mark]
	switch {
	case q.fits == 0 && !p.literal:
		return schema.Text // Nan may be a name
	case !q.fractional && p.notFinite == 0 && !q.beyondInt:
		return schema.Int
	case (q.fractional || p.notFinite > 0) && !q.beyondFloat:
		return schema.Float
	case p.notFinite == 0 && q.wholeDigits+q.scale <= schema.MaxPrecision:
		return schema.Decimal(schema.MaxPrecision, q.scale)
	}
	return schema.Text
}

// narrowest is the type that holds the dates and timestamps. Digits beyond microseconds survive only as text.
func (q *dateProfile) narrowest() schema.Type {
	switch {
	case q.subMicro:
		return schema.Text
	case q.zoned:
		return schema.TimestampTZ
	case q.timed:
		return schema.Timestamp
	}
	return schema.Date
}

// tentative reports whether values that fit a column could still change how it is read.
func (c *schemaStats) tentative(e *columnStats, column schema.Column) bool {
	_, fixed := c.given(e.key)
	switch {
	case c.isDateColumn(e.key) && e.known == nil && len(e.types) == 0 && !isDateOrTimestamp(column.Type):
		return true
	case !fixed && e.values == 0:
		return len(e.types) == 0
	case column.Type == schema.Text:
		return !fixed && !e.isText()
	case isNumber(column.Type) && column.Type != schema.Int && len(e.types) == 0 && !e.literal:
		_, told := c.givenMark()
		withPoint := &e.numbers[pointMark]
		plainlyFloats := e.commas && withPoint.marked != nil && withPoint.groups == "" && column.Decimal == ""
		return !told && withPoint.fits == e.numbers[commaMark].fits && !plainlyFloats
	}
	return false
}

func isNumber(t schema.Type) bool {
	dataType := arrowTypeOf(t)
	return dataType != nil && isNumeric(dataType)
}

func isDateOrTimestamp(t schema.Type) bool {
	dataType := arrowTypeOf(t)
	return dataType != nil && (dataType.ID() == arrow.DATE32 || dataType.ID() == arrow.TIMESTAMP)
}
