package config

// Schema is a JSON Schema. It refuses an unknown field and a value of the wrong form. Only
// Parse checks a value in full, and the settings against each other.
type Schema struct {
	Description string   `json:"description,omitempty"`
	Type        []string `json:"type,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	Minimum     *int     `json:"minimum,omitempty"`
	Maximum     *int     `json:"maximum,omitempty"`

	Items                *Schema           `json:"items,omitempty"`
	Properties           map[string]Schema `json:"properties,omitempty"`
	AdditionalProperties *bool             `json:"additionalProperties,omitempty"`
}

// Schema describes the file, less its apiVersion and kind.
func (r Reader) Schema() Schema {
	file := Schema{Type: []string{"object"}, Properties: map[string]Schema{}, AdditionalProperties: new(false)}
	for _, s := range Default().settings(r.Kind) {
		field := s.value.shape().schema
		if field.Type == nil {
			field.Type = []string{"string"}
		}
		if s.value.shape().list {
			field = Schema{Type: []string{"array"}, Items: new(field)}
		}
		if s.value.shape().repeats {
			field = Schema{Type: []string{"string", "array"}, Items: new(field)}
		}
		field.Description = s.help
		file.Properties[s.field] = field
	}
	return file
}

// matching gives a syntax the pattern that its schema checks.
func (s syntax[T]) matching(pattern string) syntax[T] {
	s.schema.Pattern = "^(" + pattern + ")$"
	return s
}

const (
	addressPattern = `[0-9a-fA-F:.]+`
	cidrPattern    = addressPattern + `/[0-9]{1,3}`
)
