package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	tt "github.com/spanloom/spanloom/internal/tracertest"
)

// demoPrints fails the test unless out matches the patterns one after another, and returns the last one's group.
func demoPrints(t *testing.T, out string, patterns ...string) (group string) {
	t.Helper()
	rest := out
	for _, pattern := range patterns {
		at := regexp.MustCompile(pattern).FindStringSubmatchIndex(rest)
		if at == nil {
			t.Fatalf("no %q in its place in\n%s", pattern, out)
		}
		group, rest = rest[at[len(at)-2]:at[len(at)-1]], rest[at[1]:]
	}
	return group
}

func TestDemoTellsItsStoryAndLeavesNothing(t *testing.T) {
	rig.Binary(t, "cmd/traces")
	rig.Binary(t, "cmd/replay")
	tmp, cmd := t.TempDir(), rig.Command(t, "examples/demo", "-bin", filepath.Dir(rig.Binary(t, "cmd/assembler")))
	cmd.Dir, cmd.Env = tmp, append(cmd.Env, "TMPDIR="+tmp, "SPANLOOM_STORE=sqlite:"+filepath.Join(tmp, "the-users-own.db"))
	demoPrints(t, rig.Run(t, cmd, nil).OK(t),
		`\$ traces ps`, `ops-bot`,
		`\$ traces show`, `kept`, `tool wait_for_file.* abandoned +[0-9]`,
		`\$ traces show`, `tool read_file.* error`, `The model is overloaded`,
		`\$ traces stats`, `52 \(48 ok, 3 error, 1 abandoned\)`,
		`\$ traces cost`, `total +174 `,
		`\$ replay`, `subagent researcher`, `compaction auto`,
		`\$ traces touched`, `destructive +done`,
		`\$ traces why`, `stale copy`,
		`\$ traces show`, `Assistants:`,
	)
	left, err := os.ReadDir(tmp)
	testkit.Must(t, err)
	tt.Equal(t, "files left", fmt.Sprint(left), "[]")
}

func TestDemoAgentAtSampleRateZero(t *testing.T) {
	s := rig.Start(t, "--sample-rate", "0")
	react := func(t *testing.T, input string, args ...string) string {
		return rig.Run(t, sdkAgent(t, s, "examples/react", args...), strings.NewReader(input)).OK(t)
	}
	replayed := func(t *testing.T, session string) tt.Tree {
		tree := tt.Tree{T: t}
		testkit.Must(t, json.Unmarshal([]byte(s.Replay(session, "--tree", "--json").OK(t)), &tree.Trace))
		return tree
	}

	t.Run("a healthy turn is whole in the log", func(t *testing.T) {
		demoPrints(t, react(t, "", "-session", "slow", "-capture", "full"), "I raised the pool to 32")
		tt.Equal(t, "kept", s.AwaitSummaries("session=slow", 1)[0].Kept, false)
		tree := replayed(t, "slow")
		tree.Is(strings.NewReplacer("MINI", "llm:gpt-5-mini", "NANO", "llm:gpt-5-nano").Replace("turn:ops-bot[" +
			"iteration 1[MINI tool:read_file tool:read_file] " +
			"iteration 2[MINI tool:ask_researcher[subagent:researcher[iteration 1[NANO tool:search_wiki[retrieval:wiki]] iteration 2[NANO]]]] " +
			"compaction:auto[MINI] iteration 3[MINI tool:edit_file] iteration 4[MINI]]"))
		logged := fmt.Sprint(testkit.Logged(t, s.Bus()))
		demoPrints(t, logged, `postgres://checkout:\*+REDACTED\*+@db.internal/shop`)
		tt.Equal(t, "the password is in the log", strings.Contains(logged, "example-password"), false)
	})

	t.Run("three commands lead from a name and a time to the document", func(t *testing.T) {
		react(t, "", "-session", "disk", "-task", "disk")
		tt.Equal(t, "kept", s.AwaitSummaries("session=disk", 1)[0].Kept, true)
		touched := s.Traces("touched", "--target", "orders_2026", "--around", time.Now().Format("15:04")).OK(t)
		why := s.Traces("why", demoPrints(t, touched, `(?m)^([0-9a-f]{8,}) .*destructive +done +delete_file`)).OK(t)
		source := demoPrints(t, why, `The runbook says that this file is a stale copy`, `wiki/disk-space.md`, `([0-9a-f]{8,}) +retrieval wiki`)
		demoPrints(t, s.Traces("show", source).OK(t), `retrieval.document_ids.*wiki/disk-space.md`)
	})

	t.Run("the gate stops the delete", func(t *testing.T) {
		demoPrints(t, react(t, "n\n", "-session", "gated", "-task", "disk", "-gate"), "Allow", "not allowed to delete")
		s.AwaitSummaries("session=gated", 1)
		why := s.Traces("why", replayed(t, "gated").Span("delete_file").ID.String()).OK(t)
		demoPrints(t, why, `the user said no`, `permission_request`, `approved.*false`)
	})
}
