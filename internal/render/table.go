package render

import "slices"

// Column describes a column of a table. One that is empty in every row is left out.
type Column struct {
	Title string
	Right bool
	Min   int  // The width that it may be cut to. With 0 it is never cut.
	Drop  int  // Where there is no room, the column with the highest Drop goes first. With 0 it stays.
	Spill bool // A cell that would be cut or dropped goes whole on a line under its row.
}

// Row is a row of a table, with lines to print under it.
type Row struct {
	Cells []Cell
	Under [][]Cell
}

// NewRow returns a row of cells.
func NewRow(cells ...Cell) Row { return Row{Cells: cells} }

const (
	gap    = 2
	maxPad = 72 // In a pipe, where nothing is cut, one long cell does not push the other rows' cells further than this.
)

// Table prints rows in columns that fit the width.
func (p *Printer) Table(columns []Column, rows []Row) {
	if len(rows) == 0 {
		return
	}
	widths, pad := p.fit(columns, rows), p.width
	if p.width == pipeWidth {
		pad = maxPad
	}
	titles := make([]Cell, len(columns))
	for i, c := range columns {
		titles[i] = Faint.Of(c.Title)
	}
	for n, row := range slices.Concat([]Row{{Cells: titles}}, rows) {
		var spilt []Cell
		owed, shown := 0, false // Spaces are printed only when something follows them.
		for i, c := range row.Cells {
			if columns[i].Spill && n > 0 && c.width() > widths[i] {
				spilt, c = append(spilt, c), Cell{}
			}
			if widths[i] == 0 {
				continue
			}
			c = c.cut(widths[i])
			before, after := 0, max(min(widths[i], pad)-c.width(), 0)
			if columns[i].Right {
				before, after = after, 0
			}
			if owed += before; c.text != "" {
				p.put(spaces(owed))
				p.put(c)
				owed, shown = 0, true
			}
			owed += after + gap
		}
		if shown {
			p.Line()
		}
		for _, c := range spilt {
			p.hanging(Faint.Of("  └ "), c)
		}
		for _, line := range row.Under {
			p.Line(line...)
		}
	}
}

// fit returns each column's width, which is 0 for one that is left out.
func (p *Printer) fit(columns []Column, rows []Row) []int {
	widths := make([]int, len(columns))
	for _, row := range rows {
		for i, c := range row.Cells {
			if c.text != "" {
				widths[i] = max(widths[i], c.width(), len(columns[i].Title))
			}
		}
	}
	slack := func(i int) int {
		if columns[i].Min == 0 {
			return 0
		}
		return max(widths[i]-columns[i].Min, 0)
	}
	looseness := func(i int) int {
		if columns[i].Spill { // It gives way last, since that costs lines.
			return min(slack(i), 1)
		}
		return 2 * slack(i)
	}
	for {
		excess, allSlack, loosest, spare := -gap-p.width, 0, 0, -1
		for i, width := range widths {
			if width == 0 {
				continue
			}
			excess, allSlack = excess+width+gap, allSlack+slack(i)
			if looseness(i) > looseness(loosest) {
				loosest = i
			}
			if columns[i].Drop > 0 && (spare < 0 || columns[i].Drop > columns[spare].Drop) {
				spare = i
			}
		}
		switch {
		case excess > allSlack && spare >= 0:
			widths[spare] = 0
		case excess > 0 && allSlack > 0:
			widths[loosest] -= max(min(excess, slack(loosest))/4, 1)
		default:
			return widths
		}
	}
}
