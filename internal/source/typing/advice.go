package typing

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/drift"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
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
func ColumnLine(column schema.Column) string { return Options{}.typeLine(column) }

// TypeLine gives a column its type in a line that keeps the source's other settings for it.
func TypeLine(settings pipeline.Source, name string, t schema.Type) string {
	return Options{Source: settings}.typeLine(schema.Column{Name: name, Type: t})
}

// typeLine gives a column a type and formats. It keeps the column's other settings, so that it can replace their line.
func (o Options) typeLine(column schema.Column) string {
	name, c := o.settingsOf(column.Name)
	c.Type, c.Formats = string(column.Type), column.Formats
	if column.Type == schema.Text {
		c.Formats = nil
	}
	if column.Type != schema.Timestamp && column.Type != schema.TimestampTZ {
		c.Timezone = ""
	}
	return settingsLine(name, c)
}

// settingsOf returns a column's name as the pipeline file spells it, and what that says of it.
func (o Options) settingsOf(name string) (string, pipeline.Column) {
	for spelt, c := range o.Source.Columns {
		if schema.Fold(spelt) == schema.Fold(name) {
			return spelt, c
		}
	}
	return name, pipeline.Column{}
}

func settingsLine(name string, c pipeline.Column) string {
	var settings []string
	list := func(key string, values []string, quote func(string) string) {
		quoted := make([]string, len(values))
		for i, value := range values {
			quoted[i] = quote(value)
		}
		if len(values) > 0 {
			settings = append(settings, fmt.Sprintf("%s: [%s]", key, strings.Join(quoted, ", ")))
		}
	}
	list("formats", c.Formats, strconv.Quote)
	list("aliases", c.Aliases, yamlKey)
	if c.Optional {
		settings = append(settings, "optional: true")
	}
	if c.Timezone != "" {
		settings = append(settings, "timezone: "+c.Timezone)
	}
	if len(settings) == 0 {
		return yamlKey(name) + ": " + c.Type
	}
	if c.Type != "" {
		settings = slices.Insert(settings, 0, "type: "+yamlKey(c.Type))
	}
	return fmt.Sprintf("%s: {%s}", yamlKey(name), strings.Join(settings, ", "))
}

// aliasLine and optionalLine add one setting to a column's line.
func (o Options) aliasLine(column, alias string) string {
	name, c := o.settingsOf(column)
	c.Aliases = append(slices.Clip(c.Aliases), alias)
	return settingsLine(name, c)
}

func (o Options) optionalLine(column string) string {
	name, c := o.settingsOf(column)
	c.Optional = true
	return settingsLine(name, c)
}

// misfits holds, for each column that refused values, what asNullWord made of them.
type misfits map[string][]string

func (m *misfits) add(key string, words ...string) {
	const most = 10
	if *m == nil {
		*m = misfits{}
	}
	for _, word := range words {
		if len((*m)[key]) >= most {
			word = ""
		}
		if !slices.Contains((*m)[key], word) {
			(*m)[key] = append((*m)[key], word)
		}
	}
}

// asNullWord returns a value as null_values would list it, or "" if it is no word for null or that setting cannot reach it.
func asNullWord(kind raw.Kind, value string) string {
	switch {
	case kind <= raw.Literal && value == "NaN":
		return value
	case kind <= raw.String && nullWord.MatchString(trim(value)):
		return strconv.Quote(value)
	}
	return ""
}

// nullAdvice offers null_values for the columns that refused nothing but words for null.
func (o Options) nullAdvice(mismatched misfits) string {
	var words, listed []string
	for _, refused := range mismatched {
		if !slices.Contains(refused, "") {
			words = append(words, refused...)
		}
	}
	if words = slices.Compact(slices.Sorted(slices.Values(words))); len(words) == 0 {
		return ""
	}
	for _, word := range slices.Concat(o.Decoded, o.Source.NullValues) {
		listed = append(listed, strconv.Quote(word))
	}
	return fmt.Sprintf(". If %s means no value, in any column, set `null_values: [%s]` under source",
		strings.Join(words, " or "), strings.Join(append(listed, words...), ", "))
}

// wideningAdvice returns the advice for the inferred columns of the pipeline's schema that the input does not fit.
func (c *schemaStats) wideningAdvice(mismatched misfits) string {
	var lines strings.Builder
	sharedMark := c.commonMark()
	for _, e := range c.entries {
		if _, declared := c.declared[e.key]; mismatched[e.key] == nil || declared || e.known == nil {
			continue
		}
		widened := schema.Text
		if found, err := c.infer(e, sharedMark); err == nil {
			if was, is := arrowTypeOf(e.known.Type), arrowTypeOf(found.Type); is != nil && drift.IsContainer(was) && sameContainer(was, is) {
				lines.WriteString(c.widerFields(e, e.name, was, is))
				continue
			}
			widened = commonType(e.known.Type, found.Type)
		}
		lines.WriteString(c.widerLine(e, e.name, e.known.Type, widened))
	}
	if lines.Len() == 0 {
		return ""
	}
	return "\nThe types were inferred from an earlier date. To widen them, add these lines under source " +
		"and backfill the earlier dates (if the sink is a table, widen its columns first):\n  columns:" + lines.String()
}

// widerLine returns the line of advice that widens a column, or the field of it that path names.
func (c *schemaStats) widerLine(e *columnStats, path string, was, wider schema.Type) string {
	note := ""
	if wider == schema.Float && was == schema.Int {
		// The earlier dates may hold integers that a float would round. Those that came with a type are refused instead.
		wider, note = e.exactType(), "  # or float, which rounds whole numbers of over 15 digits"
		if len(e.types) > 0 {
			note = "  # or float, if no date has whole numbers of over 15 digits"
		}
	}
	return "\n    " + c.typeLine(schema.Column{Name: path, Type: wider}) + note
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
