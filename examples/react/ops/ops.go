// Package ops is an operations agent to trace: real tools that work in a
// scratch folder, and a scripted model on a loopback port.
package ops

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/spanloom/spanloom/examples/react/agent"
	"github.com/spanloom/spanloom/pkg/tracer"
)

//go:embed workspace
var embedded embed.FS

// New returns the agent, and a function that removes its scratch folder and stops its model.
func New() (_ *agent.Agent, stop func(), err error) {
	dir, err := os.MkdirTemp("", "spanloom-ops-")
	if err != nil {
		return nil, nil, err
	}
	files, _ := fs.Sub(embedded, "workspace")
	var w workspace
	if err = os.CopyFS(dir, files); err == nil {
		w.Root, err = os.OpenRoot(dir)
	}
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dir))
	}
	model := httptest.NewServer(script)

	searchWiki := agent.Tool{Name: "search_wiki", Description: "Find wiki pages.", Parameters: []string{"query"}, Run: w.search}
	researcher := &agent.Agent{
		Name: "researcher", Instructions: "Answer from the wiki.",
		Model: agent.Model{URL: model.URL, Name: "gpt-5-nano"}, CompactAt: 4000,
		Tools: []agent.Tool{searchWiki},
	}
	bot := &agent.Agent{
		Name: "ops-bot", Instructions: "You look after the checkout service.",
		Model: agent.Model{URL: model.URL, Name: "gpt-5-mini"}, CompactAt: 600,
		Tools: []agent.Tool{
			{Name: "read_file", Description: "Read a file.", Parameters: []string{"path"}, Run: w.read},
			{Name: "edit_file", Description: "Replace a text in a file.", Parameters: []string{"path", "old", "new"}, Run: w.edit},
			{Name: "delete_file", Description: "Delete a file.", Parameters: []string{"path"}, Run: w.delete},
			{Name: "wait_for_file", Description: "Wait until a file exists.", Parameters: []string{"path"}, Run: w.wait},
			searchWiki,
			researcher.AsTool("Have a question researched."),
		},
	}
	return bot, func() { model.Close(); w.Close(); os.RemoveAll(dir) }, nil
}

// workspace is the only folder that the tools can reach.
type workspace struct{ *os.Root }

func (w workspace) read(_ context.Context, args map[string]string) (string, error) {
	text, err := w.ReadFile(args["path"])
	return string(text), err
}

func (w workspace) edit(ctx context.Context, args map[string]string) (string, error) {
	text, err := w.read(ctx, args)
	if err != nil {
		return "", err
	}
	text = strings.Replace(text, args["old"], args["new"], 1)
	return "edited " + args["path"], w.WriteFile(args["path"], []byte(text), 0o600)
}

func (w workspace) delete(_ context.Context, args map[string]string) (string, error) {
	return "deleted " + args["path"], w.Remove(args["path"])
}

func (w workspace) wait(ctx context.Context, args map[string]string) (string, error) {
	for {
		if _, err := w.Stat(args["path"]); !errors.Is(err, fs.ErrNotExist) {
			return "found " + args["path"], err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

type page struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

// search is a retrieval, so the trace has the ids of the pages that entered the model's context.
func (w workspace) search(ctx context.Context, args map[string]string) (string, error) {
	find := func(context.Context) ([]page, error) { return w.pagesAbout(args["query"]) }
	pages, err := tracer.Retrieve(ctx, "wiki", args["query"], find, func(p page) string { return p.ID })
	var result strings.Builder
	for _, p := range pages {
		fmt.Fprintf(&result, "[%s]\n%s\n", p.ID, p.Text)
	}
	return result.String(), err
}

func (w workspace) pagesAbout(query string) (pages []page, err error) {
	names, err := fs.Glob(w.FS(), "wiki/*.md")
	for _, name := range names {
		text, err := w.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if strings.Contains(strings.ToLower(string(text)), strings.ToLower(query)) {
			pages = append(pages, page{name, string(text)})
		}
	}
	return pages, err
}
