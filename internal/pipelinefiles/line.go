package pipelinefiles

import (
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/parser"
)

// Line returns the line of a key such as lookups.week.window in a pipeline
// file, or that of the nearest key above it that the file has.
func Line(text []byte, key string) int {
	file, err := parser.ParseBytes(text, 0)
	for ; err == nil && key != ""; key = key[:max(strings.LastIndex(key, "."), 0)] {
		if path, err := yaml.PathString("$." + key); err == nil {
			if node, err := path.FilterFile(file); err == nil && node != nil {
				return node.GetToken().Position.Line
			}
		}
	}
	return 1
}
