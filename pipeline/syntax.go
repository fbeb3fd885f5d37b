package pipeline

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// maxNesting is far above what a pipeline needs. The parser's memory grows with its square.
const maxNesting = 64

// commonMistakes are the usual reasons why a line of a pipeline file is not YAML.
var commonMistakes = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(filter|sql|query|ready):\s+[^|>\s]`), "write SQL on the next line, indented, after a |"},
	{regexp.MustCompile(`cron:\s+\*`), "put the cron expression in quotes"},
	{regexp.MustCompile(`\$\{|\{(run_id|date|yyyy|mm|dd|hh)\}`), "put a value with braces in quotes"},
	{regexp.MustCompile(`(:\s+|[\[,]\s*)[%*@|,]`), "put a value that starts with punctuation in quotes"},
}

// parse returns the file's one document, or nil if there is a problem.
func (d *decoder) parse(text string) ast.Node {
	tokens := lexer.Tokenize(text)
	if line := tooDeep(tokens); line > 0 {
		d.fail(line, "", "lists and mappings are nested more than %d deep", maxNesting)
		return nil
	}
	// The decoder reports repeated keys itself, and goes on.
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		d.failSyntax(text, err)
		return nil
	}
	var root ast.Node
	for _, doc := range file.Docs {
		switch {
		case doc.Body == nil || doc.Body.Type() == ast.DirectiveType:
		case root != nil:
			d.fail(lineOf(doc.Body), "", "a second document starts here: give each pipeline a file of its own")
			return nil
		default:
			root = doc.Body
		}
	}
	if root == nil {
		d.fail(1, "", "the file is empty: a pipeline needs a source and a sink, and idem init writes one")
	}
	return root
}

// failSyntax leaves out the library's excerpt of the file, which may hold a password.
func (d *decoder) failSyntax(text string, err error) {
	line, message := 1, "it cannot be parsed"
	if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
		line, message = e.GetToken().Position.Line, e.GetMessage()
	}
	hint := "check the indentation and the quotes"
	if lines := strings.Split(text, "\n"); line >= 1 && line <= len(lines) {
		for _, mistake := range commonMistakes {
			if mistake.line.MatchString(lines[line-1]) {
				hint = mistake.hint
				break
			}
		}
	}
	d.fail(line, "", "this is not valid YAML (%s): %s", message, hint)
}

// tooDeep returns the line on which nesting passes the limit, or 0.
func tooDeep(tokens token.Tokens) int {
	brackets, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.StringType, token.MappingValueType, token.SingleQuoteType, token.DoubleQuoteType, token.IntegerType, token.FloatType:
			dashes = 0
		default:
		}
		if brackets+dashes > maxNesting {
			return t.Position.Line
		}
	}
	return 0
}

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

// scalarText returns a scalar as the user wrote it, whatever type YAML would give it.
func scalarText(node ast.Node) (text string, ok bool) {
	switch n := node.(type) {
	case *ast.LiteralNode:
		return n.Value.Value, true
	case *ast.StringNode:
		return n.Value, true
	case *ast.NullNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return n.GetToken().Value, !blank(n)
	}
	return "", false
}

// blank reports whether nothing at all follows a key or a dash.
func blank(node ast.Node) bool {
	return node.Type() == ast.NullType && node.GetToken().Type != token.NullType
}
