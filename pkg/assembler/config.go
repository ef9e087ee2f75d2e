package assembler

import (
	"cmp"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Defaults of a Config.
const (
	DefaultIdleTimeout  = 5 * time.Minute
	DefaultQuietTimeout = time.Hour
	DefaultGrace        = time.Second
	DefaultWindow       = 8192
	DefaultMemory       = 256 << 20
	DefaultTraceBytes   = 192 << 20
)

// Config sets up an Assembler or a Replay. Every zero field takes its default.
type Config struct {
	// IdleTimeout is the silence after which a turn is abandoned. Keep it well above the agents' keepalive interval.
	IdleTimeout time.Duration
	// QuietTimeout is the same for hooks and OTLP, which send no keepalives.
	QuietTimeout time.Duration
	// Grace is how long a trace that looks finished waits for stragglers, unless its root counted its spans.
	Grace time.Duration
	// Window is how many closed traces are remembered, which spares a late event the search of its whole session.
	Window int
	// Memory bounds what open traces hold, in bytes.
	Memory int
	// TraceBytes bounds one trace, by its events' size before compression.
	TraceBytes int

	Sampler  *sampling.Sampler // Default: keep everything.
	Redactor *redact.Redactor  // Default: redact.Default.
	// Erased, if set, names the sessions whose events are passed over.
	Erased func(events.SessionDigest) bool
	// AllSpans gives results their spans even when the verdict is not to keep them.
	AllSpans bool
	// Observe sees each result's spans, kept or not, before their payloads are
	// read or their names masked. It must not keep or change them.
	Observe func(*trace.Result)
}

func (c Config) withDefaults() Config {
	c.IdleTimeout = cmp.Or(c.IdleTimeout, DefaultIdleTimeout)
	c.QuietTimeout = cmp.Or(c.QuietTimeout, DefaultQuietTimeout)
	c.Grace = cmp.Or(c.Grace, DefaultGrace)
	c.Window = cmp.Or(c.Window, DefaultWindow)
	c.Memory = cmp.Or(c.Memory, DefaultMemory)
	c.TraceBytes = cmp.Or(c.TraceBytes, DefaultTraceBytes)
	if c.Sampler == nil {
		c.Sampler, _ = sampling.New(sampling.Config{Rate: 1}, nil)
	}
	if c.Redactor == nil {
		c.Redactor = redact.Default()
	}
	return c
}
