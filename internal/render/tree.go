package render

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// TreeOptions choose the spans of a tree.
type TreeOptions struct {
	All   bool          // Fold nothing, however many spans there are.
	Under events.SpanID // Only this span and what is beneath it.
	// NoVerdict is for a trace that was not judged by the service's rules.
	NoVerdict bool
}

// A tree of more than foldAbove spans shows its first and last, the slowest,
// and the first of each notable kind, each with the spans above it.
const (
	foldAbove    = 300
	shownFirst   = 20
	shownLast    = 10
	shownSlowest = 5
	shownNotable = 15
)

// node is a span in depth-first order.
type node struct {
	*trace.Span
	parent, depth int // The parent's place among the nodes.
	last, shown   bool
}

func flatten(spans []trace.Span, under events.SpanID) []node {
	var tree trace.Tree
	tree.Read(spans)
	places := slices.Repeat([]int{-1}, len(spans))
	var nodes []node
	for _, i := range tree.Order {
		n := node{Span: &spans[i], parent: -1, last: tree.IsLast(int(i))}
		if p := tree.Parent[i]; p >= 0 && places[p] >= 0 {
			n.parent, n.depth = places[p], nodes[places[p]].depth+1
		} else if !under.IsZero() && n.ID != under {
			continue
		}
		places[i], nodes = len(nodes), append(nodes, n)
	}
	return nodes
}

// choose marks the nodes to show. Above a chosen one, it shows the parent and the levels that are indented.
func choose(nodes []node, levels int) {
	show := func(i int) {
		for up := 0; i >= 0; i, up = nodes[i].parent, up+1 {
			nodes[i].shown = nodes[i].shown || up <= 1 || nodes[i].depth < levels
		}
	}
	for _, notable := range []func(*node) bool{
		func(n *node) bool { return n.Status == events.Error },
		func(n *node) bool { return n.Risk == events.Destructive },
		func(n *node) bool {
			return n.Status != events.OK && n.Status != events.Error || n.Flags&^trace.Inferred != 0
		},
	} {
		var found []int
		for i := range nodes {
			if notable(&nodes[i]) {
				found = append(found, i)
			}
		}
		for rank, i := range found { // A failure that travels up a deep chain began at the last.
			if rank < shownNotable || rank == len(found)-1 {
				show(i)
			}
		}
	}
	var leaves []int
	for i := range nodes {
		if i < shownFirst || i >= len(nodes)-shownLast {
			show(i)
		}
		if i+1 == len(nodes) || nodes[i+1].parent != i {
			leaves = append(leaves, i)
		}
	}
	slices.SortStableFunc(leaves, func(a, b int) int { return cmp.Compare(nodes[b].Duration(), nodes[a].Duration()) })
	for _, i := range leaves[:min(len(leaves), shownSlowest)] {
		show(i)
	}
	for i := 1; i+1 < len(nodes); i++ { // To say that one span is left out would take its line.
		nodes[i].shown = nodes[i].shown || nodes[i-1].shown && nodes[i+1].shown
	}
}

func (p *Printer) tree(spans []trace.Span, options TreeOptions) {
	nodes := flatten(spans, options.Under)
	if len(nodes) == 0 {
		return
	}
	levels, barWidth := min(p.width/13, 16), min(p.width/7, 32)
	folds := !options.All && len(nodes) > foldAbove
	if folds {
		choose(nodes, levels)
	}
	start, end := nodes[0].Start, nodes[0].End
	for i := range nodes {
		start, end = min(start, nodes[i].Start), max(end, nodes[i].End)
	}
	id := prefixes(spanDigits, spans, func(s *trace.Span) events.SpanID { return s.ID })
	margin := spaces(id(nodes[0].ID).width() + gap)

	var rows []Row
	rails := make([]string, levels+1) // What each level draws beside the rows beneath it.
	hidden := 0
	for i := range nodes {
		n := &nodes[i]
		level := min(n.depth, levels)
		branch, rail := "├ ", "│ "
		switch {
		case n.depth == 0:
			branch, rail = "", ""
		case n.depth > levels:
			branch, rail = "⋯"+strconv.Itoa(n.depth)+" ", rails[levels]
		case n.last:
			branch, rail = "└ ", "  "
		}
		rails[level] = rail
		if folds && !n.shown {
			if hidden++; i+1 == len(nodes) || nodes[i+1].shown {
				above := &rows[len(rows)-1]
				above.Under, hidden = append(above.Under, []Cell{margin, folded(nodes[i+1-hidden : i+1])}), 0
			}
			continue
		}
		row := NewRow(id(n.ID), spanStyle(n.Span).Of(strings.Join(rails[:level], "")+branch+join(" ", spanLabel(n.Span), subject(n.Span))), statusCell(n.Status),
			Plain.Of(Duration(n.Duration())), statusStyle(n.Status).Of(bar(n.Span, start, end, barWidth)), Plain.Of(inOut(n.Usage)))
		if remark := remark(n.Span); remark.text != "" {
			lead := strings.Join(rails[:level+1], "")
			if i+1 < len(nodes) && nodes[i+1].parent == i && n.depth < levels {
				lead += "│ "
			}
			row.Under = [][]Cell{{margin, Plain.Of(lead), remark}}
		}
		rows = append(rows, row)
	}
	p.Table([]Column{
		{Title: "SPAN"}, {Min: 24}, {Title: "STATUS"}, {Title: "TOOK", Right: true}, {Drop: 2}, {Title: "TOKENS", Right: true, Drop: 1},
	}, rows)
	if folds {
		p.Notef("Showing %s of %s: the first, the last, the slowest and what went wrong. --all shows every one, and --under SPAN a branch.",
			number(len(rows)), Count(len(nodes), "span"))
	}
}

func spanStyle(s *trace.Span) Style {
	switch {
	case s.Flags.Has(trace.Placeholder), s.Type == events.Iteration:
		return Faint
	case s.IsAgent(), s.Risk == events.Destructive:
		return Bold
	}
	return Plain
}

func spanLabel(s *trace.Span) string {
	switch {
	case s.Model != "" && !strings.Contains(s.Name, s.Model):
		return join(" ", label(s.Type, s.Name), s.Model)
	case s.Type == events.Iteration && s.Name == "" && s.Iteration > 0:
		return "iteration " + strconv.Itoa(s.Iteration)
	}
	return label(s.Type, s.Name)
}

// subject is what a tool call was about, unless its remark says that.
func subject(s *trace.Span) string {
	if s.Type != events.Tool || s.Risk == events.Destructive {
		return ""
	}
	return answer.Beginning(answer.Target(s))
}

// remark is what must not be cut off a span's row: its error, its risk and its damage.
func remark(s *trace.Span) Cell {
	style, risk := Yellow, ""
	if s.Status == events.Error {
		style = Red
	}
	if s.Risk == events.Destructive {
		risk = join(": ", s.Risk.String(), answer.Beginning(answer.Target(s)))
	}
	flags := (s.Flags &^ (trace.Inferred | trace.Abandoned | trace.Unfinished)).String() // The status tells these.
	return style.Of(wrapped("! ", join(" · ", flags, answer.Beginning(join(": ", s.ErrorType, s.Error)), risk), ""))
}

func folded(nodes []node) Cell {
	kinds, style := map[string]int{}, Faint
	for i := range nodes {
		n := &nodes[i]
		kinds[n.Type.String()]++
		if n.Status != events.OK {
			kinds[" "+n.Status.String()]++ // The space sorts these first.
			style = Yellow
		}
		if n.Risk == events.Destructive {
			kinds[" destructive"]++
			style = Yellow
		}
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		parts = append(parts, number(kinds[kind])+" "+strings.TrimSpace(kind))
	}
	return style.Textf("⋮ %s: %s", Count(len(nodes), "more span"), strings.Join(parts, ", "))
}

// bar draws where a span lies between two times.
func bar(s *trace.Span, start, end events.Time, width int) string {
	at := func(t events.Time) float64 {
		return (float64(t) - float64(start)) / max(float64(end)-float64(start), 1) * float64(width)
	}
	from := max(min(int(at(s.Start)), width-1), 0)
	to := min(max(int(at(s.End)+0.5), from+1), width)
	return strings.Repeat("·", from) + strings.Repeat("━", to-from) + strings.Repeat("·", width-to)
}
