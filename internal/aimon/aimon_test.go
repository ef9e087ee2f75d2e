package aimon_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/aimon"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/memlog"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
)

// play draws the traces of a script. Each line is a flat event: its type, its iteration, and any other fields.
func play(t *testing.T, envelope, script string) string {
	t.Helper()
	var reader aimon.Reader
	var log memlog.Log
	replay := assembler.NewReplay(assembler.Config{})
	for i, line := range strings.Split(strings.TrimSpace(script), "\n") {
		words := append(strings.SplitN(strings.TrimSpace(line), " ", 3), `"none":null`)
		text := fmt.Sprintf(`{"session":"s","type":%q,"ts":%d,"ctx":"agent:ops:1","iter":%s,%s%s}`, words[0], 1.7e12+int64(i), words[1], envelope, words[2])
		list, err := reader.Append(nil, []byte(text), 0)
		testkit.Must(t, err)
		testkit.Must(t, replay.Add(log.Publish(list...)[0]))
	}
	var drawn strings.Builder
	for trace := range replay.Traces(0) {
		drawn.WriteString(otlptest.Outline(trace.Spans))
	}
	return strings.TrimSpace(drawn.String())
}

const (
	began = "onStart 0\nIterationStarted 1\n"
	task  = began + `preTool 1 "toolUse":{"id":"u1","name":"Task","input":{}}
		subagentStart 0 "subagentName":"scout","taskId":"k1","parent_span_id":"u1"
		`
	inTask    = `"invokerType":"SUBAGENT","executionAttributes":{"aimon.subagent.task_id":"k1"}`
	taskEnded = `
		postTool 1 "toolUse":{"id":"u1"}
		IterationCompleted 1
		ExecutionCompleted 0 "completion":"COMPLETED"
		onStop 1 "success":true`
	taskTree = "turn ops ok\n  iteration iteration 1 ok\n    tool Task ok\n      subagent scout "
)

func TestTurnsInTheirRealFiringOrder(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"a tool call, seen by three sources, then an answer": {began + `llm_started 1 "span_id":"m1","model":"gpt-4"
			llm_finished 1 "span_id":"m1","tokenUsage":{"promptTokens":10,"completionTokens":5,"totalTokens":15}
			AssistantMessageReceived 1 "summary":"Reading.","tokens":{"prompt":10,"completion":5,"total":15}
			ToolUseStarted 1 "tool":"Read","toolUseId":"u1","input":{"path":"a"}
			permissionRequest 0 "toolName":"Read"
			preTool 1 "toolUse":{"id":"u1","name":"Read","input":{"path":"a"}}
			postTool 1 "toolUse":{"id":"u1","name":"Read"},"result":"text"
			ToolResultReady 1 "tool":"Read","toolUseId":"u1","success":true
			IterationCompleted 1 "willContinue":true
			IterationStarted 2
			llm_started 2 "span_id":"m2","model":"gpt-4"
			llm_finished 2 "span_id":"m2"
			IterationCompleted 2 "willContinue":false
			ExecutionCompleted 0 "completion":"COMPLETED"
			onStop 2 "success":true`,
			"turn ops ok\n  iteration iteration 1 ok\n    llm gpt-4 ok 10/5\n    tool Read ok\n  iteration iteration 2 ok\n    llm gpt-4 ok"},
		"execution events alone, streaming": {`IterationStarted 1
			AssistantTextDelta 1 "delta":"Hi","chunk":0
			AssistantTextStreamCompleted 1 "tokens":{"prompt":7,"completion":1}
			AssistantMessageReceived 1 "tokens":{"prompt":7,"completion":1}
			SomethingNew 1
			ExecutionCompleted 0 "completion":"TRUNCATED"`, "turn ops ok\n  iteration iteration 1 ok 7/1"},
		"a budget": {began + `IterationCompleted 1
			onStop 1 "success":false
			ExecutionCompleted 0 "completion":"TOKEN_BUDGET_EXCEEDED"`, "turn ops interrupted\n  iteration iteration 1 ok"},
		"no iteration at all": {`onStart 0
			onStop 0 "success":false
			ExecutionCompleted 0 "completion":"QUOTA_EXCEEDED"`, "turn ops interrupted"},
		"an exception": {began + `onStop 1 "success":false
			ExecutionError 0 "error":"boom","completion":"ERROR"`, "turn ops error\n  iteration iteration 1 ok"},
		"a stall": {began + `IterationCompleted 1
			onStop 1 "success":false
			ExecutionCompleted 0 "completion":"ERROR"`, "turn ops error\n  iteration iteration 1 ok"},
		"an interrupt while streaming": {began + `AssistantTextStreamCompleted 1 "finish":"interrupted"
			onStop 1 "success":false
			ExecutionCompleted 0 "completion":"INTERRUPTED"`, "turn ops interrupted\n  iteration iteration 1 interrupted"},
		"a skill awaits approval": {began + `onStop 1 "success":false
			SkillTurnSuspendedEvent 1 "skills":["deploy"]
			IterationCompleted 1
			ExecutionCompleted 0 "completion":"SUSPENDED"`, "turn ops interrupted\n  iteration iteration 1 ok"},
		"a denial": {began + `ToolUseStarted 1 "tool":"Bash","toolUseId":"u1"
			permissionRequest 0 "toolName":"Bash"
			permissionDenied 0 "toolName":"Bash","denyReason":"policy"
			ToolResultReady 1 "tool":"Bash","toolUseId":"u1","success":false,"error":"denied"
			ExecutionCompleted 0`, "turn ops ok\n  iteration iteration 1 ok\n    tool Bash error"},
		"a compaction before its iteration": {began + `IterationCompleted 1
			preCompact 2 "trigger":"AUTO"
			postCompact 2
			CompactBoundary 2 "strategy":"summary","before":40,"after":4
			IterationStarted 2
			ExecutionCompleted 0`, "turn ops ok\n  iteration iteration 1 ok\n  compaction compaction ok\n  iteration iteration 2 ok"},
		"a subagent's own start and stop": {task + `onStart 0 ` + inTask + `
			llm_started 0 "span_id":"m1","model":"m","parent_span_id":"k1"
			llm_finished 0 "span_id":"m1","tokens":{"prompt":3,"completion":2}
			onStop 1 "success":true,` + inTask + `
			subagentStop 0 "taskId":"k1","success":true` + taskEnded, taskTree + "ok\n        llm m ok 3/2"},
		"a subagent that does not say which it is": {task + `onStart 0 "invokerType":"SUBAGENT"
			onStop 1 "success":false,"invokerType":"SUBAGENT"
			subagentStop 0 "taskId":"k1","success":false,"errorMessage":"unknown subagent"` + taskEnded, taskTree + "error"},
		"a subagent at its cap": {task + `subagentStop 0 "taskId":"k1","success":false,"errorMessage":"cap","completionReason":"MAX_ITERATIONS"` +
			taskEnded, taskTree + "ok"},
		"a cancelled subagent": {task + `subagentStop 0 "taskId":"k1","success":false,"completionReason":"INTERRUPTED"` + taskEnded, taskTree + "interrupted"},
		"a background subagent": {task + strings.TrimSpace(taskEnded) + `
			subagentStop 0 "taskId":"k1","success":true
			SubagentTaskCompleted 0 "taskId":"k1","outcome":"COMPLETED"`, taskTree + "ok"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := play(t, `"turn":"t-1",`, c.script); got != c.want {
				t.Errorf("got\n%s\nwant\n%s", got, c.want)
			}
			if got := play(t, "", c.script+"\n"+c.script); got != c.want+"\n"+c.want {
				t.Errorf("twice, without a turn id:\n%s", got)
			}
		})
	}
}

func FuzzAppend(f *testing.F) {
	f.Add([]byte(`{"session":"s","type":"IterationStarted","iter":1,"turn":"t","tokens":{"prompt":1},"toolUse":{"id":"u"},` + inTask + `}`))
	f.Add([]byte(`{"session":"s","kind":"on_stop","completion":"ERROR"}`))
	var reader aimon.Reader
	f.Fuzz(func(t *testing.T, text []byte) {
		list, err := reader.Append(nil, text, 1)
		if (err == nil) == (len(list) == 0) {
			t.Fatalf("%d events and the error %v", len(list), err)
		}
		for _, frame := range events.Encode(list) {
			_, err := events.Decode(frame)
			testkit.Must(t, err)
		}
	})
}
