package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/spanloom/spanloom/internal/importer/report"
	"github.com/spanloom/spanloom/internal/render"
)

// ImportCmd is traces import. The service does the parsing, once, under its own masking rules.
type ImportCmd struct {
	Files []string `arg:"" optional:"" name:"file" help:"Files to read, plain or gzipped. None, or -, is standard input."`
}

// Help gives examples.
func (*ImportCmd) Help() string {
	return `Reads events as JSON, hook logs of Claude Code and Codex, AIMON's events and OTLP as JSON, in any mix. It returns once their traces can be queried. Importing a file again changes nothing.

    traces import hooks.jsonl collector/*.json.gz
    replay --json SESSION | traces import --server https://other:4418`
}

// Run streams the files to the service.
func (c *ImportCmd) Run(env *Env) error {
	if len(c.Files) == 0 {
		if isTerminal(env.Stdin) {
			return errors.New("nothing to import\nTry: traces import FILE")
		}
		c.Files = []string{"-"}
	}
	size, err := totalSize(c.Files)
	if err != nil {
		return err
	}
	bar := progressbar.NewOptions64(size, progressbar.OptionSetVisibility(isTerminal(env.Stderr)),
		progressbar.OptionSetWriter(env.Stderr), progressbar.OptionSetDescription("Importing"), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
	out, in := io.Pipe()
	defer out.Close()
	form := multipart.NewWriter(in)
	unreadable := make(chan error, 1)
	go func() {
		err := writeForm(form, c.Files, env.Stdin, bar)
		if _, ofFile := errors.AsType[*os.PathError](err); ofFile {
			unreadable <- err
		}
		in.CloseWithError(err)
	}()
	var result report.Import
	err = env.Do(env.Context, http.MethodPost, "/v1/import", formBody{out, form}, &result)
	_ = bar.Clear()
	if len(unreadable) > 0 {
		return <-unreadable
	}
	if err != nil {
		return err
	}
	return printImport(env, &result)
}

type formBody struct {
	io.ReadCloser
	form *multipart.Writer
}

func (b formBody) ContentType() string { return b.form.FormDataContentType() }

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// totalSize finds a wrong name before anything is imported. It returns -1 if a size is unknown.
func totalSize(names []string) (size int64, err error) {
	known := true
	for _, name := range names {
		if name == "-" {
			known = false
			continue
		}
		info, err := os.Stat(name)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", render.Text(name), errors.Unwrap(err))
		}
		if info.IsDir() {
			return 0, fmt.Errorf("%[1]s is a directory\nTry: traces import %[1]s/*", render.Text(name))
		}
		size, known = size+info.Size(), known && info.Mode().IsRegular()
	}
	if !known || size == 0 {
		return -1, nil
	}
	return size, nil
}

func writeForm(form *multipart.Writer, names []string, stdin io.Reader, progress io.Writer) error {
	for _, name := range names {
		if err := writePart(form, name, stdin, progress); err != nil {
			return err
		}
	}
	return form.Close()
}

func writePart(form *multipart.Writer, name string, from io.Reader, progress io.Writer) error {
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		from = file
	}
	part, err := form.CreateFormField(render.Text(name))
	if err == nil {
		_, err = io.Copy(part, io.TeeReader(from, forgiving{progress}))
	}
	return err
}

// forgiving keeps a bar's complaint, as when a file has grown, from stopping the import.
type forgiving struct{ io.Writer }

func (f forgiving) Write(p []byte) (int, error) {
	_, _ = f.Writer.Write(p)
	return len(p), nil
}

func printImport(env *Env, result *report.Import) (err error) {
	if env.JSON {
		err = json.NewEncoder(render.JSON(env.Stdout)).Encode(result)
	} else {
		_, err = fmt.Fprintf(env.Stdout, "Imported %s from %s.\n", render.Count(result.Events, "event"), render.Count(result.Files, "file"))
	}
	if len(result.IgnoredHooks) > 0 {
		fmt.Fprintln(env.Stderr, render.Text("Hooks with these names are not recorded: "+strings.Join(result.IgnoredHooks, ", ")+"."))
	}
	for _, p := range result.Problems {
		fmt.Fprintln(env.Stderr, render.Text(fmt.Sprintf("%s: line %d: %s", p.File, p.Line, p.Cause)))
	}
	switch {
	case result.Bad > len(result.Problems):
		return fmt.Errorf("%s could not be read; the first %d are listed", render.Count(result.Bad, "record"), len(result.Problems))
	case result.Bad > 0:
		return fmt.Errorf("%s could not be read", render.Count(result.Bad, "record"))
	}
	return err
}
