package replay

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// bookmark is the file in which a long run keeps its place. Its name comes from
// all that makes the run what it is, so --resume cannot pick up another's.
type bookmark string

func newBookmark(identity ...any) (bookmark, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for the place to resume from: %w", err)
	}
	text, err := json.Marshal(identity)
	sum := sha256.Sum256(text)
	return bookmark(filepath.Join(dir, "spanloom", "replay", fmt.Sprintf("%x.json", sum[:12]))), err
}

func (b bookmark) load(place any) error {
	text, err := os.ReadFile(string(b))
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("there is nothing to resume: no run with these arguments and this config was left unfinished\nTry: the same command without --resume")
	}
	if err == nil {
		err = json.Unmarshal(text, place)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", b, err)
	}
	return nil
}

func (b bookmark) save(place any) error {
	text, err := json.Marshal(place)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(string(b)), 0o700)
	}
	if err == nil {
		err = os.WriteFile(string(b)+".new", text, 0o600)
	}
	if err == nil {
		err = os.Rename(string(b)+".new", string(b))
	}
	return err
}

func (b bookmark) remove() error { return os.RemoveAll(string(b)) }

// finish removes the bookmark of a run that is done, and says how to go on with one that is not.
func (r *run) finish(b bookmark, failure error) error {
	if failure == nil {
		return b.remove()
	}
	if _, err := os.Stat(string(b)); err == nil {
		fmt.Fprintln(r.streams.Stderr, "replay: stopped before the end. To go on from here, run the same command with --resume.")
	}
	return failure
}
