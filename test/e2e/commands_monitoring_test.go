package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
)

func monitoringNamesRealMetrics(t *testing.T, s *rig.Service) {
	var labels map[string]string // All that a name's samples have.
	testkit.Eventually(t, func() error {
		labels = map[string]string{}
		for _, sample := range regexp.MustCompile(`(?m)^(\w+)(\{.*\})? `).FindAllStringSubmatch(scrapeMetrics(t, s), -1) {
			labels[sample[1]] += "{job=,instance=," + sample[2]
		}
		if labels["spanloom_partition_lag_seconds"] == "" || labels["spanloom_sink_results_total"] == "" {
			return fmt.Errorf("only %d metrics so far", len(labels))
		}
		return nil
	})
	metric, label := regexp.MustCompile(`\b(spanloom|gen_ai|process|go)_\w+\b[{\[]?`), regexp.MustCompile(`\w+`)
	labelLists := regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)|[{,] ?(\w+)(?:=|!~|!=)`)
	for _, query := range monitoringQueries(t) {
		var found []string
		for _, name := range metric.FindAllString(labelLists.ReplaceAllString(query, ""), -1) {
			if name = strings.TrimRight(name, "{["); labels[name] == "" {
				t.Errorf("the service has no %s, for: %s", name, query)
			}
			found = append(found, labels[name])
		}
		known := strings.Join(found, "")
		for _, list := range labelLists.FindAllStringSubmatch(query, -1) {
			for _, name := range label.FindAllString(list[1]+list[2], -1) {
				if known != "" && !strings.Contains(known, "{"+name+"=") && !strings.Contains(known, ","+name+"=") {
					t.Errorf("no metric has the label %s, in: %s", name, query)
				}
			}
		}
	}
	manual, err := os.ReadFile("../../docs/metrics.md")
	testkit.Must(t, err)
	for name := range labels {
		name = regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")
		if (strings.HasPrefix(name, "spanloom_") || strings.HasPrefix(name, "gen_ai_")) && !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/metrics.md does not list %s", name)
		}
	}
}

// monitoringQueries returns the queries of the dashboard and of the alert rules.
func monitoringQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	var alerts struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	text, err := os.ReadFile("../../deploy/monitoring/dashboard.json")
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(text, &dashboard))
	text, err = os.ReadFile("../../deploy/monitoring/alerts.yaml")
	testkit.Must(t, err)
	testkit.Must(t, yaml.Unmarshal(text, &alerts))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, group := range alerts.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}
	if len(dashboard.Panels) == 0 || len(alerts.Groups) == 0 {
		t.Fatal("no queries were found")
	}
	return queries
}
