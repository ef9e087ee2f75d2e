//go:build services

package e2e_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit/npm"
	"github.com/spanloom/spanloom/internal/testkit/rig"
)

func TestServicesTypeScriptPublishesStraightToNATS(t *testing.T) {
	t.Parallel()
	const dir = "../../examples/typescript"
	npm.Build(t, dir)
	s := rig.Start(t, "--sample-rate", "0")
	for _, session := range []string{"plain-1", "상담 7.*"} {
		out := rig.Run(t, exec.CommandContext(t.Context(), "node", dir+"/dist/agent.js", s.NATS, session), nil).OK(t)
		found := s.Await(strings.TrimSpace(strings.TrimPrefix(out, "traces show")), nil)
		wantOutline(t, otlptest.Outline(found.Spans), "turn reader ok\n  iteration iteration 1 ok\n    llm small-1 ok 1200/340\n    tool read_file error")
		if found.Session != session || found.Flags != 0 || found.Spans[3].Inputs != `{"path":"missing.conf"}` {
			t.Errorf("the trace is %+v", found)
		}
		if n := strings.Count(s.Replay(session, "--json").OK(t), "\n"); n != 8 {
			t.Errorf("replay of %s gives %d events, want 8", session, n)
		}
	}
}
