package terminal

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/mattn/go-runewidth"
)

// Detail is how much a page lists.
type Detail int

// The details.
const (
	Full  Detail = iota
	Brief        // What needs no attention is only counted.
)

// Page collects a command's text result. The zero value is an empty page.
type Page struct{ text strings.Builder }

// Linef adds one line, whatever its arguments hold.
func (p *Page) Linef(format string, args ...any) {
	p.text.WriteString(Escape(fmt.Sprintf(format, args...)) + "\n")
}

// Text adds text that may have several lines.
func (p *Page) Text(text string) {
	p.text.WriteString(EscapeLines(strings.TrimSuffix(text, "\n")) + "\n")
}

// Title adds a blank line, and the title of what follows.
func (p *Page) Title(title string) { p.Text("\n" + Escape(title) + ":") }

// List adds a title and its items, unless there are none.
func (p *Page) List(title string, items []string) { p.MarkedList(title, "-", items) }

// MarkedList is [Page.List] with another mark before each item.
func (p *Page) MarkedList(title, mark string, items []string) {
	if len(items) > 0 {
		p.Title(title)
	}
	for _, item := range items {
		p.Linef("  %s %s", mark, item)
	}
}

// Include adds a blank line, and another page.
func (p *Page) Include(section *Page) { p.text.WriteString("\n" + section.text.String()) }

// Table adds rows of equal length in aligned columns. The columns whose indexes
// are in numeric are set to the right. An empty first column indents the table.
func (p *Page) Table(rows [][]string, numeric ...int) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(Escape(cell)))
		}
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			fill := runewidth.FillRight
			if slices.Contains(numeric, i) {
				fill = runewidth.FillLeft
			}
			cells[i] = fill(Escape(cell), widths[i])
		}
		p.Linef("%s", strings.TrimRight(strings.Join(cells, "  "), " "))
	}
}

// Print writes the page.
func (p *Page) Print(w io.Writer) error {
	_, err := io.WriteString(w, p.text.String())
	return err
}

// Number writes 1234 as "1,234".
func Number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Count writes "1 queue" or "1,234 queues".
func Count[N int | int64](n N, noun string) string {
	return Number(n) + " " + english.PluralWord(int(n), noun, "")
}

// Size writes a number of bytes in binary units.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

// Time writes milliseconds since the epoch in UTC, or a dash for 0.
func Time(millis int64) string {
	if millis == 0 {
		return "-"
	}
	return time.UnixMilli(millis).UTC().Format(time.DateTime + " MST")
}

// Duration rounds d to what a person would say.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// Labels writes labels as sorted name=value pairs.
func Labels(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, " ")
}
