package hooks

import (
	"encoding/json"
	"fmt"
	"slices"
)

var codexLacks = []string{"StopFailure", "PostToolUseFailure", "PermissionDenied", "Notification"}

// Settings returns the JSON that has an agent run command for every hook that shapes a trace.
func Settings(agent, command string) ([]byte, error) {
	if agent != ClaudeCode && agent != Codex {
		return nil, fmt.Errorf("the agent must be %s or %s", ClaudeCode, Codex)
	}
	type handler struct {
		Type    string `json:"type"`
		Command string `json:"command"`
	}
	hooks := map[string]any{}
	for name := range kinds {
		if agent == ClaudeCode || !slices.Contains(codexLacks, name) {
			hooks[name] = []any{map[string][]handler{"hooks": {{"command", command}}}}
		}
	}
	return json.MarshalIndent(map[string]any{"hooks": hooks}, "", "  ")
}
