package jsonl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

const (
	blockSize      = 64 << 10
	maxForeignLine = 256 << 20
)

// rotating is a file of whole lines. It opens itself again after close.
type rotating struct {
	path     string
	maxBytes int64
	keep     int

	file *os.File
	buf  *bufio.Writer
	size int64
}

func (r *rotating) open() error {
	dir := filepath.Dir(r.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(r.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	r.file, r.buf = file, bufio.NewWriterSize(file, blockSize)
	if err := errors.Join(r.dropTornLine(), syncDir(dir)); err != nil {
		return errors.Join(err, r.close())
	}
	return nil
}

// dropTornLine cuts off a line that a crash left unfinished. It was never acknowledged, so it will come again.
func (r *rotating) dropTornLine() error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	block := make([]byte, blockSize)
	for r.size = info.Size(); r.size > 0; {
		tail := block[:min(r.size, blockSize)]
		r.size -= int64(len(tail))
		if _, err := r.file.ReadAt(tail, r.size); err != nil {
			return err
		}
		if i := bytes.LastIndexByte(tail, '\n'); i >= 0 {
			r.size += int64(i) + 1
			break
		}
	}
	if r.size == info.Size() {
		return nil
	}
	// A last line that is whole but for its end was put there by someone else, as with an editor.
	if last := make([]byte, min(info.Size()-r.size, maxForeignLine)); readsAsJSON(r.file, last, r.size) {
		r.size = info.Size() + 1
		_, err := r.file.WriteString("\n")
		return err
	}
	return r.file.Truncate(r.size)
}

func readsAsJSON(file *os.File, into []byte, at int64) bool {
	_, err := file.ReadAt(into, at)
	return err == nil && json.Valid(into)
}

// syncDir makes new and changed names durable.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (r *rotating) write(line []byte) error {
	if r.file == nil {
		if err := r.open(); err != nil {
			return err
		}
	}
	if r.size > 0 && r.size+int64(len(line)) > r.maxBytes {
		if err := r.rotate(); err != nil {
			return err
		}
	}
	n, err := r.buf.Write(line)
	r.size += int64(n)
	return err
}

func (r *rotating) rotate() error {
	if err := errors.Join(r.sync(), r.close()); err != nil {
		return err
	}
	// Moving only as far as the first gap lets a rotation that failed be repeated without losing a file.
	last := 1
	for ; last < r.keep; last++ {
		if _, err := os.Lstat(r.name(last)); errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	for i := last; i > 0; i-- {
		if err := os.Rename(r.name(i-1), r.name(i)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return r.open()
}

func (r *rotating) name(age int) string {
	if age == 0 {
		return r.path
	}
	return r.path + "." + strconv.Itoa(age)
}

func (r *rotating) sync() error {
	if r.file == nil {
		return nil
	}
	if err := r.buf.Flush(); err != nil {
		return err
	}
	return r.file.Sync()
}

func (r *rotating) close() error {
	if r.file == nil {
		return nil
	}
	file := r.file
	r.file = nil
	return file.Close()
}
