package restore

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// page builds a text form. Names come from brokers and backups, so they are
// always quoted: none can move the cursor or forge a line.
type page struct{ strings.Builder }

func (p *page) linef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *page) list(title, mark string, items []string) {
	if len(items) == 0 {
		return
	}
	p.linef("\n%s:", title)
	for _, item := range items {
		p.linef("  %s %s", mark, item)
	}
}

func (p *page) table(title string, rows [][]string) {
	p.linef("\n%s:", title)
	columns := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(columns, "  "+strings.Join(row, "\t")) // A strings.Builder takes every write.
	}
	_ = columns.Flush()
}

func (p *page) include(section interface{ WriteText(w io.Writer) error }) {
	p.linef("")
	_ = section.WriteText(p) // A strings.Builder takes every write.
}

func (p *page) ends(backup Origin, target *Cluster) {
	p.linef("Backup:   %q", backup.ID)
	if backup.ManifestChecksum != "" {
		p.linef("          %s, taken %s", backup.Status, time.UnixMilli(backup.CreatedAt).UTC().Format(time.RFC3339))
		p.linef("Checksum: %s", backup.ManifestChecksum)
		p.linef("Source:   %s", backup.Source)
	}
	if target != nil {
		p.linef("Target:   %s", target)
	}
}

func (p *page) window(w *Window) {
	if w != nil {
		p.linef("Window:   %s from %s to %s", w.Field, cmp.Or(w.Start, "the first message"), cmp.Or(w.End, "the last message"))
	}
}

func (p *page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}

// String describes the cluster on one line.
func (c Cluster) String() string {
	if c.Name == "" {
		return c.Address
	}
	text := fmt.Sprintf("%q, RabbitMQ %s", c.Name, strings.Trim(strconv.Quote(c.Version), `"`))
	if c.Address != "" {
		text += ", at " + c.Address
	}
	return text
}

func arrow(source, target QueueName) string {
	if source == target {
		return source.String()
	}
	return source.String() + " -> " + target.String()
}

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
