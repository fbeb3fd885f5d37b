package pipeline

import _ "embed" // for the schema

//go:embed pipeline.schema.json
var jsonSchema string

// JSONSchema returns the JSON Schema of the pipeline file, for editors.
// It describes each key; Load also checks how they fit together.
func JSONSchema() string { return jsonSchema }
