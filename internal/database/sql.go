package database

import (
	"slices"
	"strconv"
	"strings"
)

// SQL is a statement or a part of one. Values travel beside its text, and
// become parameters when it runs.
type SQL []fragment

type fragment struct {
	text  string
	value any // bound if text is empty
}

// Raw is SQL text that idem wrote, or that came from the database's catalog.
func Raw(text string) SQL {
	if text == "" {
		return nil
	}
	return SQL{{text: text}}
}

// Name is a quoted identifier.
func Name(name string) SQL { return Raw(`"` + strings.ReplaceAll(name, `"`, `""`) + `"`) }

// Value is a parameter.
func Value[T string | int64 | []byte](value T) SQL { return SQL{{value: value}} }

// Build puts one part in place of each %s of the pattern.
func Build(pattern string, parts ...SQL) SQL {
	var built SQL
	for i, text := range strings.Split(pattern, "%s") {
		if i > 0 {
			built = append(built, parts[i-1]...)
		}
		built = append(built, Raw(text)...)
	}
	return built
}

// Join puts a separator between parts.
func Join(parts []SQL, separator string) SQL {
	var joined SQL
	for i, part := range parts {
		if i > 0 {
			joined = append(joined, Raw(separator)...)
		}
		joined = append(joined, part...)
	}
	return joined
}

// List makes a comma-separated list, with one part for each item.
func List[T any](items []T, part func(T) SQL) SQL {
	parts := make([]SQL, len(items))
	for i, item := range items {
		parts[i] = part(item)
	}
	return Join(parts, ", ")
}

// Render returns the text, with $1, $2 and so on for the arguments.
func (s SQL) Render() (text string, args []any) {
	var b strings.Builder
	for _, p := range s {
		if p.text == "" {
			args = append(args, p.value)
			b.WriteString("$" + strconv.Itoa(len(args)))
		}
		b.WriteString(p.text)
	}
	return b.String(), slices.Clip(args)
}

// String returns the text alone, for messages.
func (s SQL) String() string {
	text, _ := s.Render()
	return text
}
