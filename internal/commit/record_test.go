package commit

import (
	"context"
	"reflect"
	"testing"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/trace"
)

type noChunks struct{}

func (noChunks) Get(context.Context, uint64) (bus.Message, error) {
	return bus.Message{}, bus.ErrNoMessage
}

func FuzzDecode(f *testing.F) {
	results := encodeResults([]trace.Result{{Trace: trace.Trace{Summary: trace.Summary{Session: "s", Revision: 1}}}})
	f.Add((&Record{Writer: 7, Serial: 3, Cursor: bus.Position{Seq: 9, Time: 1}, inline: results}).encode())
	f.Add((&Record{chunks: []uint64{4, 5}, Snapshot: Snapshot{Chunks: []uint64{1}, Serial: 2, Floor: 8}}).encode())
	f.Add([]byte(`{"stream":"SPANLOOM_EVENTS","seq":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := Decode(data)
		if err != nil {
			return
		}
		_, _ = record.Results(t.Context(), noChunks{})
		again, err := Decode(record.encode())
		if err != nil || !reflect.DeepEqual(again.encode(), record.encode()) {
			t.Fatalf("%+v came back as %+v, %v", record, again, err)
		}
	})
}
