package importer

import (
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/internal/hooks"
	"github.com/spanloom/spanloom/internal/otlpin"
)

type format uint8

const (
	unknownFormat format = iota
	eventFormat
	hookFormat
	otlpFormat
)

// formatOf tells the formats apart by their keys. It tries ours first, where one of the first keys decides.
func formatOf(text []byte) format {
	object := gjson.Parse(unsafe.String(unsafe.SliceData(text), len(text))) // Nothing of it outlives the call.
	for key := range object.ForEach {
		switch key.Str {
		case "session":
			return eventFormat
		case "resourceSpans":
			return otlpFormat
		case hooks.NameKey:
			return hookFormat
		}
	}
	switch {
	case otlpin.Recognises(object):
		return otlpFormat
	case object.Get("kind").Type == gjson.String && !object.Get("attributes").Exists(), object.Get("ts").Exists(), object.Get("sessionId").Exists():
		return eventFormat
	}
	return unknownFormat
}
