// Package yamlfile reads YAML that people have written, and words its errors for them.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Decode reads one document, or none, into v. An unknown key is an error.
func Decode(text []byte, v any) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err := decoder.Decode(v)
	if err == nil {
		var next yaml.Node
		if err = decoder.Decode(&next); err == nil && next.Content[0].Tag != "!!null" {
			return fmt.Errorf("line %d: a second document begins, and the file can hold only one", next.Line)
		}
	}
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	return errors.New(plain(err))
}

var (
	unknownKey = regexp.MustCompile(`field (.+) not found in type \S+`)
	// Values are left out, since one may be a secret in the wrong place.
	notNumber = regexp.MustCompile("cannot unmarshal !!str `.*` into (float64|int64|int)\\b")
	wrongType = regexp.MustCompile("cannot unmarshal !!(\\w+)( `.*`)? into (\\S+)")
	preamble  = regexp.MustCompile(`^yaml: (unmarshal errors:\n\s*)?`)
	hints     = strings.NewReplacer(
		"found character that cannot start any token", "a tab, ` or @ begins a line or a value: indent with spaces, and leave out Markdown's fences",
		"mapping values are not allowed in this context", "a key stands where a value should: check its indentation, and that the line before has a plain space after its colon",
	)
)

// plain rewrites the YAML library's errors for people who do not know our Go types.
func plain(err error) string {
	text := hints.Replace(preamble.ReplaceAllString(err.Error(), ""))
	text = unknownKey.ReplaceAllString(text, `unknown key "$1"`)
	text = notNumber.ReplaceAllString(text, "this is text: write a number, without quotes, commas or a unit")
	return wrongType.ReplaceAllString(text, "a value of type $1 stands where $3 is expected")
}
