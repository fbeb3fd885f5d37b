package jsonrows

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/charset"
	"github.com/idemdata/idem/internal/source/raw"
)

// record is one row of a piece. Its text and columns start where the previous one's end.
type record struct {
	line                int64
	textEnd, columnsEnd int
}

type piece struct {
	file    string
	decoder charset.Decoder
	bytes   int64
	records []record
	text    []byte
	// columns holds an index into names for each key of each record.
	columns []int32
	names   []string

	commaColumns map[string]bool
	nullWords    []string
}

func (p *piece) decode() (*raw.Chunk, error) {
	var (
		chunk    = &raw.Chunk{File: p.file, Sparse: true, Bytes: p.bytes, AssumedEncoding: p.decoder.Assumed()}
		building = make([]*column, len(p.names))
		lines    = make([]int64, 0, len(p.records))
		texts    = make([][]byte, 0, len(p.records))
		parser   parser
		previous record
	)
	for _, r := range p.records {
		text, invalid := p.decoder.Decode(p.text[previous.textEnd:r.textEnd])
		columns := p.columns[previous.columnsEnd:r.columnsEnd]
		previous = r

		values, reason := parser.values(text)
		if reason != "" && len(invalid) == 0 {
			var warnings []string
			if values, warnings = parser.lenientValues(text, p.nullWords); values != nil {
				reason = ""
				for _, warning := range warnings {
					chunk.Warn(warning)
				}
			}
		}
		if len(invalid) > 0 {
			reason = p.decoder.Reason()
		} else if reason == "" && len(values) != len(columns) {
			reason = "not valid JSON"
		}
		if reason != "" {
			chunk.Rejects = append(chunk.Rejects, source.Reject{File: p.file, Line: r.line, Text: charset.Printable(text), Reason: reason})
			continue
		}
		for i, value := range values {
			if building[columns[i]] == nil {
				building[columns[i]] = newColumn(len(p.records))
				building[columns[i]].comma = p.commaColumns[schema.Fold(p.names[columns[i]])]
			}
			if err := building[columns[i]].set(len(lines), value); err != nil {
				return nil, fault.Errorf(fault.Data, "%s, line %d, column %.80q: %w", p.file, r.line, p.names[columns[i]], err)
			}
		}
		lines, texts = append(lines, r.line), append(texts, text)
	}

	chunk.Rows = len(lines)
	chunk.Line = func(row int) int64 { return lines[row] }
	chunk.Text = func(row int) string { return string(texts[row]) }
	for i, c := range building {
		if c != nil {
			if c.hasNaN && c.kind == raw.String && !c.comma {
				chunk.Warn(raw.NaNWarning(p.names[i]))
			}
			chunk.Columns = append(chunk.Columns, raw.Column{Name: p.names[i], Kind: c.kind, Values: c.finish(chunk.Rows)})
		}
	}
	return chunk, nil
}

// parser checks rows, reusing its memory.
type parser struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	found   []jsontext.Value
}

// values returns an object's values in order, or the reason why text is not one object.
func (p *parser) values(text []byte) (values []jsontext.Value, reason string) {
	if text[0] != '{' {
		return nil, "not a JSON object; each row must be one, as in {\"id\": 1}"
	}
	p.input = *bytes.NewBuffer(text)
	p.decoder.Reset(&p.input, jsontext.AllowDuplicateNames(true))
	p.found = p.found[:0]
	_, err := p.decoder.ReadToken()
	for err == nil && p.decoder.PeekKind() == '"' {
		var value jsontext.Value
		if _, err = p.decoder.ReadToken(); err == nil {
			value, err = p.decoder.ReadValue()
		}
		end := int(p.decoder.InputOffset())
		p.found = append(p.found, text[end-len(value):end])
	}
	if err == nil {
		_, err = p.decoder.ReadToken()
	}
	switch syntax, ok := errors.AsType[*jsontext.SyntacticError](err); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, "the JSON object is cut short"
	case ok:
		return nil, fmt.Sprintf("not valid JSON at byte %d of the row: %v", syntax.ByteOffset+1, syntax.Err)
	case err != nil || p.decoder.StackDepth() > 0:
		return nil, "not valid JSON: each key must be a string"
	case int(p.decoder.InputOffset()) < len(text):
		return nil, "text follows the JSON object"
	}
	return p.found, ""
}
