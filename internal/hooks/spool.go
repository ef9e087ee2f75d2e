package hooks

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
)

// Default bounds of a spool. Every hook lists it, so the number of files is what costs.
const (
	SpoolFiles = 2000
	SpoolBytes = 32 << 20

	maxLossReports = 64
	lockLife       = time.Minute
)

// Spool holds events until the service has them. Hooks run side by side and may
// be killed at any time, so each adds a whole file of its own, and none waits
// for another. Two may send one file, which does no harm: a repeat counts once.
type Spool struct {
	Dir             string
	MaxFiles, Bytes int
}

// ErrRefused is how a Drain's send says that the service will never take those events.
var ErrRefused = errors.New("the service refused spooled events")

// Add stores events, which must be masked. If the spool is full it drops the
// oldest, and stores a report of the loss for their traces.
func (s Spool) Add(list []events.Event) error {
	if len(list) == 0 {
		return nil
	}
	now, lines := time.Now(), Lines(list)
	names, total := s.list(), len(lines)
	for _, name := range names {
		total += sizeOf(name)
	}
	var losses []events.Event
	for ; len(names) > 0 && (len(names) >= s.MaxFiles || total > s.Bytes); names = names[1:] {
		path := filepath.Join(s.Dir, names[0])
		if dropped, err := os.ReadFile(path); err == nil && os.Remove(path) == nil {
			losses = countLosses(losses, dropped)
		}
		total -= sizeOf(names[0])
	}
	lines = append(Lines(losses), lines...)
	return writePrivate(filepath.Join(s.Dir, fmt.Sprintf("%019d-%d-%d.jsonl", now.UnixNano(), os.Getpid(), len(lines))), lines)
}

// Lines returns masked events as POST /v1/events takes them.
func Lines(list []events.Event) []byte {
	var lines bytes.Buffer
	for i := range list {
		_ = eventjson.Write(&lines, &list[i]) // Masked payloads are valid JSON, so nothing can fail.
	}
	return lines.Bytes()
}

func countLosses(losses []events.Event, lines []byte) []events.Event {
	for line := range bytes.Lines(lines) {
		e, err := eventjson.Parse(line, 0)
		if err != nil || e.Kind != events.Dropped && e.Kind.Rule().OfSession {
			continue
		}
		i := slices.IndexFunc(losses, func(l events.Event) bool { return l.Session == e.Session && l.Trace == e.Trace })
		if i < 0 {
			i, losses = len(losses), append(losses, events.Event{Session: e.Session, Head: events.Head{
				Kind: events.Dropped, Time: e.Time, Trace: e.Trace, Source: e.Source,
			}})
		}
		losses[i].Count += max(e.Count, 1)
	}
	return losses[max(len(losses)-maxLossReports, 0):]
}

// list returns the files' names, oldest first.
func (s Spool) list() []string {
	dir, err := os.Open(s.Dir)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".jsonl") })
	slices.Sort(names)
	return names
}

// sizeOf reads a file's size from its name, which saves a system call for each.
func sizeOf(name string) int {
	size, _ := strconv.Atoi(strings.TrimSuffix(name[strings.LastIndexByte(name, '-')+1:], ".jsonl"))
	return size
}

// Drain sends the oldest files, at most so many, as one body of JSON Lines, and
// removes them unless that may work later. It reports whether files are left.
func (s Spool) Drain(files int, send func(lines []byte) error) (more bool, err error) {
	names := s.list()
	if len(names) == 0 {
		return false, nil
	}
	batch := names[:min(files, len(names))]
	var lines []byte
	for _, name := range batch {
		text, err := os.ReadFile(filepath.Join(s.Dir, name))
		if err == nil && len(text) == sizeOf(name) { // Or another hook has sent it, or a power cut has torn it.
			lines = append(lines, text...)
		}
	}
	if err = send(lines); err != nil && !errors.Is(err, ErrRefused) {
		return true, err
	}
	for _, name := range batch {
		if err := os.Remove(filepath.Join(s.Dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return true, err
		}
	}
	return len(s.list()) > 0, err
}

// Claim reports whether the caller is to be the one that drains in the background. It must then call Release.
func (s Spool) Claim() bool {
	if info, err := os.Stat(s.lock()); err == nil && time.Since(info.ModTime()).Abs() > lockLife {
		s.Release()
	}
	return os.Mkdir(s.lock(), 0o700) == nil
}

// Release ends a Claim, which another process may have made.
func (s Spool) Release() { _ = os.Remove(s.lock()) }

func (s Spool) lock() string { return filepath.Join(s.Dir, "draining") }

// writePrivate makes a file appear whole, for its user alone.
func writePrivate(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	err := os.WriteFile(temp, data, 0o600)
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}
