package pipeline

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

func TestTheSchemaAndTheManualHaveEveryKey(t *testing.T) {
	type object struct {
		Properties  map[string]struct{ Description string }
		Definitions map[string]object
	}
	var root object
	if err := json.Unmarshal([]byte(JSONSchema()), &root); err != nil {
		t.Fatal(err)
	}
	root.Definitions["pipeline"] = root
	for _, section := range sections {
		name := strings.Replace(strings.ToLower(section.of.Name()), "badrows", "bad_rows", 1)
		properties := root.Definitions[name].Properties
		want := slices.Sorted(slices.Values(keysOf(section.of)))
		if got := slices.Sorted(maps.Keys(properties)); !slices.Equal(got, want) {
			t.Errorf("%s has %q in the schema and %q in Go", name, got, want)
		}
		for key, property := range properties {
			if property.Description == "" {
				t.Errorf("%s.%s has no description", name, key)
			}
			if !regexp.MustCompile("(?m)^\\| `(\\w+\\.)*(NAME\\.)?" + key + "`").MatchString(manual(t)) {
				t.Errorf("the manual has no row for %s.%s", name, key)
			}
		}
	}
}

func manual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../docs/pipeline.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	t.Setenv("N", "1")
	t.Setenv("PG_URL", "postgres://localhost/db")
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(JSONSchema()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("pipeline.json", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("pipeline.json")

	files := map[string]bool{
		strings.Replace(everything, ".inf, ", "", 1):                                     true, // JSON has no infinity
		source + sink + "transform: {filter: a}\nchecks:\nstart: 20210519":               true,
		source + "sink: {path: 'o/{date}', keep: '${N}', partition_by: a}":               true,
		source + "sink: {catalog: glue, table: a.b, date_column: d}":                     true,
		sink + "source: {database: 'sqlite:a', query: SELECT 1, wait: 90m}":              true,
		source + "sink: {database: 'sqlite:a', table: t, date_column: d, scope: {v: 1}}": true,

		source:                                                    false,
		source + sink + "keep: 1":                                 false,
		source + sink + "period: week":                            false,
		source + sink + "schedule: {}":                            false,
		source + sink + "checks: [{}]":                            false,
		source + sink + "lookups: {1a: a.csv}":                    false,
		source + sink + "transform: [{filter: a, go: b}]":         false,
		source + "sink: {path: 'o/{date}', keep: -1}":             false,
		source + "sink: {path: 'o/{date}', database: 'sqlite:a'}": false,
		sink + "source: {path: a, columns: {a: integer}}":         false,
		sink + "source: {path: a, bad_rows: {max: some}}":         false,
		sink + "source: {path: a, wait: soon}":                    false,
	}
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1) {
		files[example[1]] = true
	}
	for text, valid := range files {
		asJSON, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		if err != nil {
			t.Fatal(err)
		}
		_, loadErr := load(t, text)
		if schemaErr := schema.Validate(value); (loadErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("%s\nshould be valid: %t\nloader: %v\nschema: %v", text, valid, loadErr, schemaErr)
		}
	}
}

func TestEveryStepAndCheckIsAChoice(t *testing.T) {
	if !slices.Equal(keysOf(reflect.TypeFor[Step]()), keysOfSteps) || !slices.Equal(keysOf(reflect.TypeFor[Check]()), append(slices.Clone(keysOfChecks), "warn")) {
		t.Error("keysOfSteps or keysOfChecks differs from its type")
	}
}
