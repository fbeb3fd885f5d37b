package typing

import (
	"fmt"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
)

// doubts warns of the columns whose first values could mean something else than they are read as.
// Every date warns, until a declaration decides it.
func (p *plan) doubts(sample []*typedChunk) (warnings []string) {
	values := make([][]*texts, len(p.columns))
	for _, tc := range sample {
		for i, column := range tc.chunk.Columns {
			at, planned := p.index[tc.keys[i]]
			if planned && column.Kind <= raw.String && (p.columns[at].Type == schema.Float || isTemporal(p.targets[at].dataType)) {
				values[at] = append(values[at], textsOf(column, p.Source.NullValues))
			}
		}
	}
	for at, column := range p.columns {
		parts := values[at]
		var doubt string
		switch t := p.targets[at]; {
		case len(parts) == 0 || len(t.dateFormats) > 0:
		case column.Type != schema.Float:
			doubt = t.doubtDates(parts[0])
		case !t.declared && t.mergesSpellings(parts):
			doubt = "is read as float, which makes one number of values such as 1.1 and 1.10: " +
				"declare it under columns, as text if they are codes, or else as float"
		}
		if doubt != "" && len(warnings) < maxTextWarnings {
			warnings = append(warnings, fmt.Sprintf("the column %q %s", shorten(column.Name), doubt))
		}
		for _, part := range parts {
			part.release()
		}
	}
	return warnings
}

// mergesSpellings reports whether two fractions differ only in their trailing zeros.
func (t *target) mergesSpellings(parts []*texts) bool {
	// Only a value that ends with a needless zero can have a twin, so most columns never fill the map.
	lengths := map[string]int{}
	for _, second := range []bool{false, true} {
		for _, part := range parts {
			for row := range part.len() {
				s := part.at(row)
				if !second && (len(s) < 4 || s[len(s)-1] != '0' || s[len(s)-2] == t.point) || strings.IndexByte(s, t.point) < 0 {
					continue
				}
				stem := strings.TrimRight(s, "0")
				if length, seen := lengths[stem]; seen && length != len(s) {
					return true
				} else if !second && !strings.ContainsAny(s, "eE") {
					lengths[stem] = len(s)
				}
			}
		}
		if len(lengths) == 0 {
			break
		}
	}
	return false
}

const shortYearDoubt = "has two-digit years, and is read with the day first: " +
	"under columns, write `%s` if that is right, `%s` if the year is first"

// DoubtEmptyDate warns if a date may have no rows only because its date column is read in the wrong order.
func DoubtEmptyDate(column schema.Column, opts Options) []string {
	_, declared := opts.settingsOf(column.Name)
	if len(declared.Formats) > 0 || orderOf(column.Formats) != dayFirst || !strings.Contains(column.Formats[0], "%y") {
		return nil
	}
	swapped := schema.Column{Name: column.Name, Type: column.Type}
	for _, format := range column.Formats {
		if strings.Contains(format, "%y") {
			format = strings.NewReplacer("%d", "%y", "%y", "%d").Replace(format)
		}
		swapped.Formats = append(swapped.Formats, format)
	}
	return []string{fmt.Sprintf("no row has this date, but the column %q "+shortYearDoubt,
		shorten(column.Name), opts.typeLine(column), opts.typeLine(swapped))}
}

// doubtDates says what else a column of dates could be: dates with the year first, or codes.
func (t *target) doubtDates(values *texts) string {
	var date dateScanner
	var seen dateProfile
	shortYears, yearFirstFits, likelyYears := true, true, false
	for row := 0; row < min(values.len(), textWarningRows) && (shortYears || !likelyYears); row++ {
		s := trim(values.at(row))
		if values.null(row) || !date.scan(s) {
			continue
		}
		seen.addPatterns(string(date.pattern()))
		year := time.Unix(int64(date.Days)*secondsPerDay, 0).UTC().Year()
		likelyYears = likelyYears || year >= 1500 && year <= 2300 || year <= 1 || year >= 2999 && year%1000 == 999
		if shortYears = shortYears && strings.Contains(string(date.pattern()), "%3"); shortYears {
			format, _ := compileFormat(directives[yearFirst].Replace(string(date.pattern())))
			_, fits := format.parse(s)
			yearFirstFits = yearFirstFits && fits
		}
	}
	choice := func(o dateOrder) string {
		return t.rules.typeLine(schema.Column{Name: t.Name, Type: t.Type, Formats: seen.formats(o)})
	}
	asText := t.rules.typeLine(schema.Column{Name: t.Name, Type: schema.Text})
	chosen := t.dateOrder
	if chosen == noOrder {
		chosen = dayFirst
	}
	switch {
	case len(seen.patterns) == 0:
	case shortYears && yearFirstFits && chosen == dayFirst:
		return fmt.Sprintf(shortYearDoubt+", or `%s` if it holds codes", choice(dayFirst), choice(yearFirst), asText)
	case t.declared:
	case shortYears && separatorOf(seen.patterns[0]) != '/' && t.Type == schema.Date:
		return fmt.Sprintf("is read as dates, though it could hold codes: under columns, write `%s` or `%s`", choice(chosen), asText)
	case !likelyYears:
		return fmt.Sprintf("is read as dates, though their years are centuries away: under columns, write `%s` or `%s`",
			t.rules.typeLine(schema.Column{Name: t.Name, Type: t.Type}), asText)
	}
	return ""
}
