// Package page lays out a restore's plan and report as text.
package page

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Page builds a text form. Names come from brokers and backups, so callers
// always quote them: none can move the cursor or forge a line.
type Page struct{ text strings.Builder }

// Linef adds a line.
func (p *Page) Linef(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// List adds a titled list, unless it is empty.
func (p *Page) List(title, mark string, items []string) {
	if len(items) == 0 {
		return
	}
	p.Linef("\n%s:", title)
	for _, item := range items {
		p.Linef("  %s %s", mark, item)
	}
}

// Table adds titled rows, in columns.
func (p *Page) Table(title string, rows [][]string) {
	p.Linef("\n%s:", title)
	columns := tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(columns, "  "+strings.Join(row, "\t")) // A strings.Builder takes every write.
	}
	_ = columns.Flush()
}

// Include adds a section that writes itself.
func (p *Page) Include(section interface{ WriteText(w io.Writer) error }) {
	p.Linef("")
	_ = section.WriteText(&p.text) // A strings.Builder takes every write.
}

// WriteText writes the page.
func (p *Page) WriteText(w io.Writer) error {
	_, err := io.WriteString(w, p.text.String())
	return err
}

// Count returns a number with its noun, in the singular or the plural.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
