// Package column turns Arrow columns into Parquet column chunks, in two steps.
// A Buffer takes rows as they arrive, and copies them out as compact parts. An
// Encoder joins the parts of one row group. What it writes depends on the values
// alone: not on where the parts were cut, nor on what the Buffer had seen before.
package column

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/idemdata/idem/internal/fault"
)

// fieldIDKey is where Arrow keeps the number by which table formats know a field.
const fieldIDKey = "PARQUET:field_id"

// Schema is a Parquet file's schema.
type Schema struct {
	// Elements is the tree, depth first, as the footer lists it.
	Elements []format.SchemaElement
	Leaves   []*Leaf
}

// Leaf is a column as Parquet stores it: a field that is not nested, or one
// scalar field deep inside one that is.
type Leaf struct {
	// Field is the index of the outermost field.
	Field int
	Path  []string

	physical format.Type
	// width is the size of a stored value, or 0 for text, bytes and booleans.
	width          int
	order          order
	isText         bool
	steps          []step
	maxDef, maxRep uint8
}

// step is one array on the way from the outermost field down to a leaf.
type step struct {
	optional bool
	child    int // which field to take, of a struct
}

func (l *Leaf) nested() bool { return len(l.steps) > 1 }

// inWords reports whether values are held as 64-bit words, and not as bytes.
func (l *Leaf) inWords() bool {
	return l.physical != format.ByteArray && l.physical != format.FixedLenByteArray
}

func (l *Leaf) failure(err error) error {
	return fault.Errorf(fault.Data, "column %q: %w", l.Path[0], err)
}

// NewSchema lays out fields. The outermost ones are all optional.
func NewSchema(fields []arrow.Field) (*Schema, error) {
	s := &Schema{Elements: make([]format.SchemaElement, 1, 1+len(fields))}
	s.Elements[0] = format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(len(fields)))}
	for i, field := range fields {
		if err := s.add(Leaf{Field: i}, field.Name, field, true); err != nil {
			return nil, fault.Errorf(fault.Settings, "column %q: %w", field.Name, err)
		}
	}
	return s, nil
}

// add appends a field's elements and leaves. at describes the way down to it.
func (s *Schema) add(at Leaf, name string, field arrow.Field, optional bool) error {
	t := field.Type
	if at.maxDef > math.MaxUint8-2 {
		return errors.New("it is nested too deeply")
	}
	optional = optional || t.ID() == arrow.NULL
	element := format.SchemaElement{Name: name, RepetitionType: thrift.New(format.Required)}
	if text, ok := field.Metadata.GetValue(fieldIDKey); ok {
		if id, err := strconv.ParseInt(text, 10, 32); err == nil && id > 0 {
			element.FieldID = int32(id)
		}
	}
	if optional {
		element.RepetitionType.Set(format.Optional)
		at.maxDef++
	}
	at.Path = append(slices.Clip(at.Path), name)
	at.steps = append(slices.Clip(at.steps), step{optional: optional})

	switch t := t.(type) {
	case *arrow.StructType:
		if t.NumFields() == 0 {
			return errors.New("a struct without fields cannot be stored")
		}
		element.NumChildren.Set(int32(t.NumFields()))
		s.Elements = append(s.Elements, element)
		return s.addFields(at, t.Fields()...)
	case *arrow.MapType:
		annotate(&element, &format.MapType{}, deprecated.Map)
		s.addRepeated(&at, element, "key_value", 2)
		at.steps = append(at.steps, step{}) // Arrow's struct of key and value
		return s.addFields(at,
			arrow.Field{Name: "key", Type: t.KeyType(), Metadata: t.KeyField().Metadata},
			arrow.Field{Name: "value", Type: t.ItemType(), Nullable: t.ItemField().Nullable, Metadata: t.ItemField().Metadata})
	case *arrow.ListType, *arrow.FixedSizeListType:
		item := t.(arrow.ListLikeType).ElemField()
		annotate(&element, &format.ListType{}, deprecated.List)
		s.addRepeated(&at, element, "list", 1)
		return s.add(at, "element", item, item.Nullable)
	}
	if err := at.describe(&element, t); err != nil {
		return err
	}
	s.Elements, s.Leaves = append(s.Elements, element), append(s.Leaves, &at)
	return nil
}

func (s *Schema) addFields(at Leaf, fields ...arrow.Field) error {
	for i, field := range fields {
		at.steps = slices.Clone(at.steps)
		at.steps[len(at.steps)-1].child = i
		if err := s.add(at, field.Name, field, field.Nullable); err != nil {
			return err
		}
	}
	return nil
}

func (s *Schema) addRepeated(at *Leaf, outer format.SchemaElement, name string, children int32) {
	outer.NumChildren.Set(1)
	s.Elements = append(s.Elements, outer,
		format.SchemaElement{Name: name, RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(children)})
	at.Path = append(at.Path, name)
	at.maxDef++
	at.maxRep++
}

// annotate gives an element its logical type, and the older name for it.
func annotate(e *format.SchemaElement, logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
	e.LogicalType.Value = logical
	e.ConvertedType.Set(converted)
}
