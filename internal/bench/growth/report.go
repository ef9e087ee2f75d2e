package growth

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/bench"
)

// Report is what a suite has measured.
type Report struct {
	Turns   int // The smaller size.
	Figures []Figure
	LeftOut map[string]bool // Reasons.
}

// Print writes it as Markdown.
func (r Report) Print(out io.Writer) {
	if len(r.Figures) > 0 {
		fmt.Fprintf(out, "CPU time at %d turns, or spans in one trace, and how many times that at %d it is. It counts the service, the command and the database.\n"+
			"The limit is %dx, and for a look-up, in italics, %dx. What is over is in bold.\n\n", 10*r.Turns, r.Turns, Most, MostForLookUp)
		printTable(out, r.Figures)
		printNotes(out, r.Figures)
	}
	for _, why := range slices.Sorted(maps.Keys(r.LeftOut)) {
		fmt.Fprintln(out, "- Left out:", why)
	}
}

// printTable has a row for each thing done, and a column for each input. Of figures that share a cell, the one that grew most counts.
func printTable(out io.Writer, figures []Figure) {
	var rows, columns []string
	cells := map[[2]string]Figure{}
	for _, f := range figures {
		if !slices.Contains(rows, f.What) {
			rows = append(rows, f.What)
		}
		if !slices.Contains(columns, f.Input) {
			columns = append(columns, f.Input)
		}
		if other, shared := cells[[2]string{f.What, f.Input}]; !shared || f.Time() > other.Time() {
			cells[[2]string{f.What, f.Input}] = f
		}
	}
	fmt.Fprintf(out, "| | %s |\n|---|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
	for _, row := range rows {
		fmt.Fprintf(out, "| %s |", row)
		for _, column := range columns {
			if f, ok := cells[[2]string{row, column}]; ok {
				fmt.Fprint(out, " ", f.cell())
			}
			fmt.Fprint(out, " |")
		}
		fmt.Fprintln(out)
	}
}

func (f Figure) cell() string {
	cell := fmt.Sprintf("%d ms, %.1fx", f.Large.CPU.Milliseconds(), f.Time())
	if f.LookUp {
		cell = "_" + cell + "_"
	}
	if !f.Within() {
		cell = "**" + cell + "**"
	}
	return cell
}

func printNotes(out io.Writer, figures []Figure) {
	worst := slices.MaxFunc(figures, func(a, b Figure) int { return cmp.Compare(a.Memory(), b.Memory()) })
	fmt.Fprintf(out, "\n- Peak memory grew most for %s: %.1fx, to %s.\n", worst.Name, worst.Memory(), bench.MiB(worst.Large.Peak))
	for _, f := range figures {
		if !f.Within() {
			fmt.Fprintf(out, "- Over its limit: %s, at %s.\n", f.Name, f.cell())
		}
	}
}
