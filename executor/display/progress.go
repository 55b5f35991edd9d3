package display

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	maxBars       = 8
	nameColumns   = 22
	detailColumns = 44
	barColumns    = 40
)

// Summary says in one line how far the job is. It is empty before the first definition or queue.
func Summary(t event.Totals) string {
	if t.JournalStarted.IsZero() {
		return queueSummary(t)
	}
	journaled := terminal.Count(t.Journaled, "message") + " journaled"
	// The capture's rate would only fall once it has ended, and look like a stall.
	if t.ActiveQueues == 0 {
		elapsed := time.Since(t.JournalStarted)
		return fmt.Sprintf("%s in %s, %s/s", journaled, elapsed.Round(time.Second), terminal.Number(perSecond(t.Journaled, elapsed)))
	}
	return queueSummary(t) + "; " + journaled
}

func queueSummary(t event.Totals) string {
	if t.Started.IsZero() && t.Definitions > 0 {
		return terminal.Count(t.Definitions, "definition") + " written"
	}
	if t.Started.IsZero() {
		return ""
	}
	elapsed := time.Since(t.Started)
	return fmt.Sprintf("%s done, %s under way; %s in %s, %s/s", terminal.Count(t.FinishedQueues, "queue"), terminal.Number(t.ActiveQueues),
		terminal.Count(t.Messages, "message"), elapsed.Round(time.Second), terminal.Number(perSecond(t.Messages, elapsed)))
}

func perSecond(n int64, elapsed time.Duration) int64 {
	return int64(float64(n) / max(elapsed, time.Millisecond).Seconds())
}

// ShowBars draws the progress at the bottom of a terminal until stop is called. What
// is written to above appears over it.
func ShowBars(p *event.Progress, terminal io.Writer) (above io.Writer, stop func()) {
	screen := mpb.New(mpb.WithOutput(terminal))
	summary := decor.Any(func(decor.Statistics) string { return Summary(p.Totals()) })
	footer := screen.New(0, mpb.NopStyle(), mpb.PrependDecorators(summary), mpb.BarTopExtender(rows(p)...))
	return fromMargin{screen}, func() {
		footer.Abort(true)
		screen.Wait()
	}
}

// fromMargin starts each write at the left edge, because the echo of a key
// such as Ctrl-C moves the cursor.
type fromMargin struct{ io.Writer }

func (w fromMargin) Write(line []byte) (int, error) {
	n, err := w.Writer.Write(append([]byte{'\r'}, line...))
	return max(0, n-1), err
}

// rows draw the queues under way, oldest at the top. An idle row takes no line.
func rows(p *event.Progress) []mpb.BarFiller {
	rows := make([]mpb.BarFiller, maxBars)
	for i := range rows {
		// The library stacks rows upwards.
		rows[maxBars-1-i] = mpb.BarFillerFunc(func(w io.Writer, screen decor.Statistics) (err error) {
			if active := p.Active(); i < len(active) {
				_, err = fmt.Fprintln(w, queueLine(active[i], screen.AvailableWidth-1))
			}
			return err
		})
	}
	return rows
}

func queueLine(q event.QueueProgress, columns int) string {
	name := q.Name
	if q.Vhost != "/" {
		name += " (" + q.Vhost + ")"
	}
	var line strings.Builder
	line.WriteString(runewidth.FillRight(runewidth.Truncate(terminal.Escape(name), nameColumns, "…"), nameColumns+1))
	if width := min(columns-nameColumns-detailColumns, barColumns); q.Total > 0 && width > 4 {
		bar := decor.Statistics{AvailableWidth: width, Total: q.Total, Current: min(q.Done, q.Total)}
		_ = mpb.BarStyle().Build().Fill(&line, bar) // A strings.Builder never fails.
		line.WriteString(" ")
	}
	line.WriteString(queueDetail(q))
	return runewidth.Truncate(line.String(), columns, "")
}

func queueDetail(q event.QueueProgress) string {
	elapsed := time.Since(q.Started)
	rate := terminal.Number(perSecond(q.Done, elapsed)) + "/s"
	switch {
	case q.Released:
		return terminal.Number(q.Done) + " read and returned; storing"
	case q.Done == 0 || q.Done >= q.Total:
		return terminal.Number(q.Done) + "  " + rate
	}
	left := time.Duration(float64(elapsed) * float64(q.Total-q.Done) / float64(q.Done))
	return fmt.Sprintf("%s/%s  %s  %s left", terminal.Number(q.Done), terminal.Number(q.Total), rate, left.Round(time.Second))
}
