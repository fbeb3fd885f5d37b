// Package hive spells partition folders, such as "state=NY", as Spark does.
package hive

import (
	"fmt"
	"strconv"
	"strings"
)

// Null is the value in the folder of rows whose value is null or empty.
const Null = "__HIVE_DEFAULT_PARTITION__"

// Folder returns the name of the folder for one value of a column. An empty
// value goes where null goes.
//
// It escapes a little more than Spark, which decodes it all the same: the NUL
// byte, which no path can hold, and the first byte of text that would pass for
// null. That is Null itself, and to DuckDB the word "null" in any letter case.
func Folder(column, value string, null bool) string {
	switch {
	case null || value == "":
		value = Null
	case value == Null || strings.EqualFold(value, "null"):
		value = fmt.Sprintf("%%%02X%s", value[0], value[1:])
	default:
		value = escape(value)
	}
	return escape(column) + "=" + value
}

// Parse reads a folder's name, and reports whether it is a partition's. It
// decodes any %XX to a byte, so it also reads the spellings of DuckDB and pyarrow.
func Parse(folder string) (column, value string, null, ok bool) {
	column, value, ok = strings.Cut(folder, "=")
	if !ok || column == "" {
		return "", "", false, false
	}
	if value == Null {
		return unescape(column), "", true, true
	}
	return unescape(column), unescape(value), false, true
}

func escape(text string) string {
	const hex = "0123456789ABCDEF"
	var out strings.Builder
	out.Grow(len(text))
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == 0x7F || strings.IndexByte(`"#%'*/:=?\{[]^`, c) >= 0 {
			out.Write([]byte{'%', hex[c>>4], hex[c&15]})
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// unescape leaves a percent sign alone unless two hexadecimal digits follow it.
func unescape(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if decoded, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c = byte(decoded)
				i += 2
			}
		}
		out.WriteByte(c)
	}
	return out.String()
}
