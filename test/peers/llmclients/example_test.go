package llmclients

import (
	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

func Example() {
	openai.NewClient(option.WithHTTPClient(llm.Client()))
	anthropic.NewClient(anthropicoption.WithHTTPClient(llm.Client()))
	// Output:
}
