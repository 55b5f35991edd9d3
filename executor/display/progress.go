package display

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	mostBars      = 8
	nameColumns   = 22
	detailColumns = 44
	barColumns    = 40
)

// Progress follows a job's events. It keeps only the queues under way, so its
// size and its picture do not grow with their number. The zero value is ready.
type Progress struct {
	mu       sync.Mutex
	started  time.Time
	active   []queueProgress
	finished int
	messages int64
	// definitions are those that a restore has written.
	definitions int
}

type queueProgress struct {
	vhost, name string
	done, total int64
	started     time.Time
	released    bool
}

// Observe counts an event. It never waits for the terminal.
func (p *Progress) Observe(e event.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	isIt := func(q queueProgress) bool { return q.name == e.Queue && q.vhost == e.Vhost }
	i := slices.IndexFunc(p.active, isIt)
	switch {
	case e.Kind == event.QueueStarted:
		if p.started.IsZero() {
			p.started = time.Now()
		}
		queue := queueProgress{vhost: e.Vhost, name: e.Queue, total: e.Messages, started: time.Now()}
		p.active = append(slices.DeleteFunc(p.active, isIt), queue)
	case e.Kind == event.QueueFinished:
		p.active = slices.DeleteFunc(p.active, isIt)
		p.finished++
	case e.Kind == event.DefinitionsWritten:
		p.definitions += e.Definitions
	case i < 0:
	case e.Kind == event.Read || e.Kind == event.Confirmed:
		p.active[i].done += e.Messages
		p.messages += e.Messages
	case e.Kind == event.Released:
		p.active[i].released = true
	}
}

// Summary says in one line how far the job is. It is empty before the first definition or queue.
func (p *Progress) Summary() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.started.IsZero() && p.definitions > 0 {
		return terminal.Count(p.definitions, "definition") + " written"
	}
	if p.started.IsZero() {
		return ""
	}
	elapsed := time.Since(p.started)
	return fmt.Sprintf("%s done, %s under way; %s in %s, %s/s", terminal.Count(p.finished, "queue"), terminal.Number(len(p.active)),
		terminal.Count(p.messages, "message"), elapsed.Round(time.Second), terminal.Number(perSecond(p.messages, elapsed)))
}

func perSecond(n int64, elapsed time.Duration) int64 {
	return int64(float64(n) / max(elapsed, time.Millisecond).Seconds())
}

// Show draws the progress at the foot of a terminal until stop is called. What
// is written to above appears over it.
func (p *Progress) Show(terminal io.Writer) (above io.Writer, stop func()) {
	screen := mpb.New(mpb.WithOutput(terminal))
	summary := decor.Any(func(decor.Statistics) string { return p.Summary() })
	foot := screen.New(0, mpb.NopStyle(), mpb.PrependDecorators(summary), mpb.BarTopExtender(p.rows()...))
	return fromMargin{screen}, func() {
		foot.Abort(true)
		screen.Wait()
	}
}

// fromMargin starts each write at the left edge, from which the echo of a key
// such as Ctrl-C moves the cursor.
type fromMargin struct{ io.Writer }

func (w fromMargin) Write(line []byte) (int, error) {
	n, err := w.Writer.Write(append([]byte{'\r'}, line...))
	return max(0, n-1), err
}

// rows draw the queues under way, oldest at the top. An idle row takes no line.
func (p *Progress) rows() []mpb.BarFiller {
	rows := make([]mpb.BarFiller, mostBars)
	for i := range rows {
		// The library stacks rows upwards.
		rows[mostBars-1-i] = mpb.BarFillerFunc(func(w io.Writer, screen decor.Statistics) (err error) {
			if queue, ok := p.activeAt(i); ok {
				_, err = fmt.Fprintln(w, queue.line(screen.AvailableWidth-1))
			}
			return err
		})
	}
	return rows
}

func (p *Progress) activeAt(i int) (queueProgress, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i >= len(p.active) {
		return queueProgress{}, false
	}
	return p.active[i], true
}

func (q queueProgress) line(columns int) string {
	name := q.name
	if q.vhost != "/" {
		name += " (" + q.vhost + ")"
	}
	var line strings.Builder
	line.WriteString(runewidth.FillRight(runewidth.Truncate(terminal.Escape(name), nameColumns, "…"), nameColumns+1))
	if width := min(columns-nameColumns-detailColumns, barColumns); q.total > 0 && width > 4 {
		bar := decor.Statistics{AvailableWidth: width, Total: q.total, Current: min(q.done, q.total)}
		_ = mpb.BarStyle().Build().Fill(&line, bar) // a strings.Builder takes every write
		line.WriteString(" ")
	}
	line.WriteString(q.detail())
	return runewidth.Truncate(line.String(), columns, "")
}

func (q queueProgress) detail() string {
	elapsed := time.Since(q.started)
	rate := terminal.Number(perSecond(q.done, elapsed)) + "/s"
	switch {
	case q.released:
		return terminal.Number(q.done) + " read and returned; storing"
	case q.done == 0 || q.done >= q.total:
		return terminal.Number(q.done) + "  " + rate
	}
	left := time.Duration(float64(elapsed) * float64(q.total-q.done) / float64(q.done))
	return fmt.Sprintf("%s/%s  %s  %s left", terminal.Number(q.done), terminal.Number(q.total), rate, left.Round(time.Second))
}
