// Package render lays answers out for a terminal. Whatever agents wrote is shown as text; see Text.
package render

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// Flags say how to print. Embed them with `embed:""`.
type Flags struct {
	Width int    `placeholder:"N" help:"Columns to fit (default: the terminal's; a pipe gets whole lines)."`
	Zone  string `placeholder:"NAME" help:"The zone of times read and printed, such as UTC or Asia/Seoul (default: local)."`
}

// Now returns the present in the chosen zone.
func (f Flags) Now() (time.Time, error) {
	zone, err := time.LoadLocation(cmp.Or(f.Zone, "Local"))
	if err != nil {
		return time.Time{}, fmt.Errorf("--zone: %w\nTry: UTC, or a name such as Asia/Seoul", err)
	}
	return time.Now().In(zone), nil
}

// Widths.
const (
	minWidth  = 40
	pipeWidth = 1 << 16 // So that grep sees whole lines.
)

// Printer writes lines. The first failure to write is returned by Flush.
type Printer struct {
	Now time.Time // In the zone that times are printed in.

	out    *bufio.Writer
	width  int
	colour bool
}

// Printer returns a printer that colours only on a terminal.
func (f Flags) Printer(w io.Writer) (*Printer, error) {
	now, err := f.Now()
	p := &Printer{Now: now, out: bufio.NewWriterSize(w, 64<<10), width: f.Width}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		columns, _, _ := term.GetSize(int(file.Fd()))
		p.width, p.colour = cmp.Or(f.Width, columns), os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	p.width = max(cmp.Or(p.width, pipeWidth), minWidth)
	return p, err
}

// Flush writes what has been printed.
func (p *Printer) Flush() error { return p.out.Flush() }

// Style is the parameter of an SGR sequence.
type Style string

// Styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Cell is text that is safe to print, in a style. Only a Style can make one.
type Cell struct {
	text  string
	style Style
}

// Of returns any text as a cell.
func (s Style) Of(text string) Cell { return Cell{Text(text), s} }

// Textf formats a cell.
func (s Style) Textf(format string, args ...any) Cell { return s.Of(fmt.Sprintf(format, args...)) }

// lines returns a cell for each line of text. In a Field they stand beside the label, so none can pass for a field.
func (s Style) lines(text string) (cells []Cell) {
	for line := range strings.Lines(text) {
		line = strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")
		cells = append(cells, s.Of(cmp.Or(line, " ")))
	}
	return cells
}

func (c Cell) width() (n int) {
	for _, r := range c.text {
		if n++; !narrow(r) { // Finding graphemes is slow, and most text has no need of it.
			return ansi.StringWidth(c.text)
		}
	}
	return n
}

func (c Cell) cut(width int) Cell {
	if len(c.text) > width && c.width() > width {
		c.text = ansi.Truncate(c.text, width, "…")
	}
	return c
}

func (p *Printer) put(c Cell) {
	if p.colour && c.style != Plain && strings.TrimSpace(c.text) != "" {
		c.text = "\x1b[" + string(c.style) + "m" + c.text + "\x1b[0m"
	}
	_, _ = p.out.WriteString(c.text) // Flush returns it.
}

var newline = Cell{text: "\n"}

func spaces(n int) Cell { return Cell{text: strings.Repeat(" ", max(n, 0))} }

// Line prints cells one after another, and cuts the line at the width.
func (p *Printer) Line(cells ...Cell) {
	room := p.width
	for _, c := range cells {
		if room > 0 {
			c = c.cut(room)
			room -= c.width()
			p.put(c)
		}
	}
	p.put(newline)
}

// Paragraph prints all of a cell, wrapped at the width.
func (p *Printer) Paragraph(c Cell) { p.hanging(Cell{}, c) }

// Notef prints a remark on the answer.
func (p *Printer) Notef(format string, args ...any) { p.Paragraph(Faint.Textf(format, args...)) }

const labelWidth = 12

// Field prints a label with each value that is not empty, wrapped beside it.
func (p *Printer) Field(label string, values ...Cell) {
	for _, value := range values {
		if value.text != "" {
			p.hanging(Faint.Textf("%-*s ", labelWidth-1, label), value)
			label = ""
		}
	}
}

func (p *Printer) hanging(lead, c Cell) {
	// What a cell begins with, its later lines stand under.
	rest := strings.TrimPrefix(strings.TrimLeft(c.text, " "), "· ")
	first := Cell{c.text[:len(c.text)-len(rest)], c.style}
	if lead.width()+first.width() > p.width/2 {
		first = Cell{}
	}
	c.text = c.text[len(first.text):]
	room := max(p.width-lead.width()-first.width(), minWidth/2)
	if len(c.text) > room {
		// Wrap breaks at every hyphen, which would split the commands that are there to be copied.
		c.text = strings.ReplaceAll(ansi.Wrap(strings.ReplaceAll(c.text, "-", "\u2011"), room, ""), "\u2011", "-")
	}
	for line := range strings.SplitSeq(c.text, "\n") {
		p.put(lead)
		p.put(first)
		p.put(Cell{line, c.style})
		p.put(newline)
		lead, first = spaces(lead.width()), spaces(first.width())
	}
}
