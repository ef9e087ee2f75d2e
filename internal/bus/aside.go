package bus

import (
	"context"
	"encoding/json"

	"github.com/spanloom/spanloom/pkg/events"
)

// AsideNote says why something was passed over. It points to the data and holds none of it.
type AsideNote struct {
	By     string      `json:"by"` // "assembler", or the name of a sink.
	ID     string      `json:"id"` // A sequence number in the log, or a trace id.
	Key    string      `json:"log_key,omitzero"`
	Reason string      `json:"reason"`
	Time   events.Time `json:"time,omitzero"` // Set on reading.
	Seq    uint64      `json:"-"`             // Likewise.
}

// SetAside stores a note. By and ID must be subject tokens; a second note with the same two replaces the first.
func (b *Bus) SetAside(ctx context.Context, note AsideNote) error {
	data, err := json.Marshal(note)
	if err == nil {
		_, err = b.Put(ctx, b.Subject("aside", note.By, note.ID), data)
	}
	return err
}

// AsideNotes returns the notes that the stream still holds, oldest first.
func (b *Bus) AsideNotes(ctx context.Context) ([]AsideNote, error) {
	notes := []AsideNote{}
	err := b.Aside().Scan(ctx, ">", 1, End, func(m Message) error {
		var note AsideNote
		err := json.Unmarshal(m.Data, &note)
		note.Time, note.Seq = m.Time, m.Seq
		notes = append(notes, note)
		return err
	})
	return notes, err
}
