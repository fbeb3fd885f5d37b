package typing

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/drift"
)

var (
	plainKey     = regexp.MustCompile(`^[A-Za-z_]([A-Za-z0-9_ ]*[A-Za-z0-9_])?$`)
	yamlKeywords = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

func yamlKey(name string) string {
	if !plainKey.MatchString(name) || yamlKeywords.MatchString(name) {
		return strconv.Quote(name)
	}
	return name
}

// ColumnLine declares a column as the pipeline file would.
func ColumnLine(column schema.Column) string {
	key := yamlKey(column.Name)
	if len(column.Formats) == 0 || column.Type == schema.Text {
		return fmt.Sprintf("%s: %s", key, column.Type)
	}
	quoted := make([]string, len(column.Formats))
	for i, format := range column.Formats {
		quoted[i] = strconv.Quote(format)
	}
	return fmt.Sprintf("%s: {type: %s, formats: [%s]}", key, column.Type, strings.Join(quoted, ", "))
}

// wideningAdvice returns the advice for the inferred columns of the pipeline's schema that the input does not fit.
func (c *schemaStats) wideningAdvice(mismatched map[string]bool) string {
	var lines strings.Builder
	sharedMark := c.commonMark()
	for _, e := range c.entries {
		if _, declared := c.declared[e.key]; !mismatched[e.key] || declared || e.known == nil {
			continue
		}
		widened := schema.Column{Name: e.name, Type: schema.Text}
		if found, err := c.infer(e, sharedMark); err == nil {
			if was, is := arrowTypeOf(e.known.Type), arrowTypeOf(found.Type); is != nil && drift.IsContainer(was) && sameContainer(was, is) {
				for _, field := range widerFields(e.name, was, is) {
					fmt.Fprintf(&lines, "\n    %s", ColumnLine(field))
				}
				continue
			}
			widened.Type = commonType(e.known.Type, found.Type)
		}
		note := ""
		if widened.Type == schema.Float && e.known.Type == schema.Int {
			// The earlier dates may hold integers that a float would round.
			widened.Type, note = e.exactType(), "  # or float, which rounds whole numbers of over 15 digits"
		}
		fmt.Fprintf(&lines, "\n    %s%s", ColumnLine(widened), note)
	}
	if lines.Len() == 0 {
		return ""
	}
	return "\nThe types were inferred from an earlier date. To widen them, add these lines under source " +
		"and backfill the earlier dates (if the sink is a table, widen its columns first):\n  columns:" + lines.String()
}

// exactType returns a type that holds both any int and the column's fractions, with room for those of later dates.
func (p *profile) exactType() schema.Type {
	const intDigits, usualScale = 19, 9
	scale := max(p.numbers[pointMark].scale, p.numbers[commaMark].scale, usualScale)
	whole := max(p.numbers[pointMark].wholeDigits, p.numbers[commaMark].wholeDigits, intDigits)
	if len(p.types) > 0 || p.notFinite > 0 || whole+scale > schema.MaxPrecision {
		return schema.Text
	}
	return schema.Decimal(schema.MaxPrecision, scale)
}

// commonType returns a type to declare for a column whose earlier dates had
// one type, and whose values now have another and do not fit the first.
func commonType(earlier, now schema.Type) schema.Type {
	a, b := arrowTypeOf(earlier), arrowTypeOf(now)
	if a == nil || b == nil {
		return schema.Text
	}
	wider := widen(a, b, false)
	if _, scale, ok := now.Decimal(); ok && earlier == schema.Int && scale <= schema.MaxPrecision-19 {
		return schema.Decimal(schema.MaxPrecision, scale)
	}
	if wider == nil || batch.ArrowType(batch.TypeOf(wider)) == nil || batch.TypeOf(wider) == earlier {
		return schema.Text
	}
	return batch.TypeOf(wider)
}
