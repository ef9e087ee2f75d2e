package otlpwire

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spanloom/spanloom/pkg/events"
)

func TestTheShortWayWritesTheSameBytes(t *testing.T) {
	for n := range 140 {
		text := strings.Repeat("x", n)
		for _, a := range []events.Attr{
			events.String("k", text), events.String(text, ""), events.String("é", text+"\xff"), events.String(text+"\xff", "v"),
			events.Int(text, n), events.Int(text, int64(math.MinInt64)), events.Bool(text, true),
		} {
			for _, num := range []protowire.Number{1, 15, 16} {
				var short, general Writer
				short.Attr(num, a)
				if general.attr(num, a, 0); !bytes.Equal(short.Buf, general.Buf) {
					t.Fatalf("field %d, %q: got %x, want %x", num, a.Key, short.Buf, general.Buf)
				}
			}
		}
	}
}
