package jsonl_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spanloom/spanloom/pkg/sinks/jsonl"
	"github.com/spanloom/spanloom/pkg/trace"
)

func ExampleNew() {
	dir, _ := os.MkdirTemp("", "traces")
	defer os.RemoveAll(dir)

	sink, err := jsonl.New(jsonl.Config{Path: filepath.Join(dir, "traces.jsonl"), MaxBytes: 10 << 20, Keep: 3})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer sink.Close()
	fmt.Println(sink.Write(context.Background(), []trace.Result{{}}))
	// Output: <nil>
}
