// Package otlpwire reads and writes the protobuf of OTLP traces field by field.
// Generated types would cost an allocation for every string and value on the
// way to and from ours; the tests check this package against them.
package otlpwire

// Field numbers, from opentelemetry-proto.
const (
	RequestResources = 1

	// ResourceSpans and ScopeSpans have one shape: who they are of, a list, and a schema.
	GroupOwner  = 1
	GroupList   = 2
	GroupSchema = 3

	ResourceAttrs = 1

	ScopeName    = 1
	ScopeVersion = 2
	ScopeAttrs   = 3

	SpanTrace  = 1
	SpanID     = 2
	SpanState  = 3
	SpanParent = 4
	SpanName   = 5
	SpanKind   = 6
	SpanStart  = 7
	SpanEnd    = 8
	SpanAttrs  = 9
	SpanEvents = 11
	SpanLinks  = 13
	SpanStatus = 15
	SpanFlags  = 16

	EventTime  = 1
	EventName  = 2
	EventAttrs = 3

	LinkTrace = 1
	LinkSpan  = 2
	LinkState = 3
	LinkAttrs = 4

	StatusMessage = 2
	StatusCode    = 3

	AttrKey   = 1
	AttrValue = 2

	ValueString = 1
	ValueBool   = 2
	ValueInt    = 3
	ValueDouble = 4
	ValueArray  = 5
	ValueMap    = 6
	ValueBytes  = 7

	ListValues = 1 // Of ArrayValue and of KeyValueList.

	ResponsePartial = 1
	PartialRejected = 1
	PartialMessage  = 2
)

// Span kinds.
const (
	KindInternal = iota + 1
	KindServer
	KindClient
	KindProducer
	KindConsumer
)

// Status codes.
const (
	CodeUnset = iota
	CodeOK
	CodeError
)

// Span flags.
const (
	FlagKnowsRemote = 0x100
	FlagRemote      = 0x200 // The parent is in another process.
)

// MaxDepth is how deep arrays and maps may nest in a value.
const MaxDepth = 32

// Names on the transports.
const (
	HTTPPath    = "/v1/traces"
	ContentType = "application/x-protobuf"
	GRPCService = "opentelemetry.proto.collector.trace.v1.TraceService"
	GRPCMethod  = "Export"
	GRPCPath    = "/" + GRPCService + "/" + GRPCMethod
)

// Our exporter marks its requests with ExporterHeader, and our receiver refuses them with LoopMessage.
const (
	ExporterHeader = "spanloom-exporter"
	LoopMessage    = "a Spanloom exporter may not send to a Spanloom gateway, where its traces would go round again: point it at a tracing back end"
)
