package status

import (
	"strings"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/fleet"
	"github.com/spanloom/spanloom/pkg/consumer"
)

func TestProblems(t *testing.T) {
	failing := Instance{Heartbeat: Heartbeat{Failing: map[string]string{"jaeger": "refused"}}}
	for want, report := range map[string]Report{
		"": {
			Instances: []Instance{{Partitions: []fleet.PartitionState{{Lag: time.Second}}, Heartbeat: Heartbeat{Counts: Counts{Errors: 9, Lost: 9}}}},
			Consumers: []consumer.Info{{Name: "idle"}},
		},
		"instance a is 1m0s behind":    {Instances: []Instance{{ID: "a", Partitions: []fleet.PartitionState{{}, {Lag: time.Minute}}}}},
		"found the log rewound":        {Instances: []Instance{{Heartbeat: Heartbeat{Counts: Counts{Breaks: 1}}}}},
		"jaeger cannot write: refused": {Instances: []Instance{failing, failing}},
		"billing is 1h0m0s behind":     {Consumers: []consumer.Info{{Name: "billing", Lag: time.Hour, Attached: true}}},
		"traces consumers rm billing":  {Consumers: []consumer.Info{{Name: "billing", Lag: time.Hour}}},
		"fell behind retention":        {Consumers: []consumer.Info{{Name: "billing", Lag: time.Hour, Gap: consumer.Gap{From: 1}}}},
	} {
		report.findProblems()
		if len(report.Problems) != min(len(want), 1) || !strings.Contains(strings.Join(report.Problems, ""), want) {
			t.Errorf("%q, want %q", report.Problems, want)
		}
	}
}
