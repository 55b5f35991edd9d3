// Package history composes a backup from the cycles of a continuous job: the messages that arrived
// in a window, or those that the queues held at a moment. Package timeline chooses them.
package history

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// Request says what to compose.
type Request struct {
	// ID is that of any cycle, or [config.Latest] for the newest job that has a journal and the labels.
	ID     string
	Labels map[string]string
	Queues config.Selection
	// AsOf asks for what the queues held at End. Otherwise it is the arrivals from Start to End.
	AsOf bool
	// A nil Start or End is that of the journal.
	Start, End *config.Instant
	// WithDefinitions makes the checksum cover the definitions.
	WithDefinitions bool
	// Pin, if set, asks for the same messages as an earlier run had.
	Pin *timeline.Pin
	// MarkInUse keeps each cycle that is read from being deleted until [History.Close].
	MarkInUse bool
	// WillLoad says that the messages will be read, so that the pass which counts them keeps them too.
	WillLoad bool
	SpoolDir string
	Log      *slog.Logger
}

// RequestOf returns what a restore job asks for.
func RequestOf(job config.Job) Request {
	settings := job.Restore
	req := Request{
		ID: job.BackupID, Labels: job.Labels, Queues: settings.Queues, Start: settings.TimeWindowStart, End: settings.TimeWindowEnd,
		AsOf: settings.AsOf != nil, WithDefinitions: settings.RestoreDefinitions, SpoolDir: settings.SpoolDir,
	}
	if req.AsOf && *settings.AsOf != config.LatestMoment {
		req.End = new(config.Instant(*settings.AsOf))
	}
	return req
}

// History is a composed backup. The caller closes it.
type History struct {
	timeline.Result

	// Backup has the id and the definitions of the cycle in which the request ends. Its checksum covers
	// what was chosen. It is Running only if the same request may yet give other messages or definitions.
	Backup *archive.Backup

	cycles *cycles
	queues []*queue

	loading sync.Mutex
	// loaded is nil until a message is needed, so that a dry run needs no disk.
	loaded *segment.Splitter
}

// Open chooses and counts the messages. It holds none of them yet, unless the request says that they will be read.
func Open(ctx context.Context, backups *archive.Archive, req Request) (_ *History, err error) {
	cycles, err := findCycles(ctx, backups, req)
	if err != nil {
		return nil, err
	}
	h := &History{cycles: cycles}
	if err := h.compose(ctx, req); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *History) compose(ctx context.Context, req Request) error {
	newest := h.cycles.read[0].Manifest
	c := chooser{req: req, cycles: h.cycles, end: timeline.End(newest, req.Queues)}
	c.toTheEnd = req.End == nil || req.AsOf && int64(*req.End) == timeline.End(newest, config.Selection{})
	switch {
	case req.Pin != nil:
		c.end = req.Pin.End
	case req.End != nil:
		c.end = int64(*req.End)
	}
	if err := c.choose(ctx); err != nil {
		return err
	}
	h.queues = c.queues
	tallies, measured, err := h.count(ctx, req.WillLoad)
	if err != nil {
		return err
	}
	h.cycles.counted = true
	m, result := c.describe(tallies, measured)
	h.Result, h.Backup = result, c.base.Compose(m, result.Pin.Checksum, h.openSplit)
	return nil
}

// count leaves a failure of the spool for [History.Load] to report, because the plan may refuse so many messages anyway.
func (h *History) count(ctx context.Context, load bool) (map[*queue]*tally, *segment.Splitter, error) {
	if load {
		if tallies, err := h.load(ctx); err == nil || ctx.Err() != nil {
			return tallies, h.loaded, err
		}
	}
	measured := segment.NewMeasuringSplitter(len(h.queues))
	tallies, err := split(ctx, h.cycles, h.queues, measured)
	return tallies, measured, err
}

func journalOf(m *manifest.Manifest) *manifest.Journal {
	return cmp.Or(m.Journal, new(manifest.Journal))
}

// Load puts the chosen messages of the journal in the spool, unless they are there.
// Reading a segment does so too, but a restore must learn of a full disk before it writes.
func (h *History) Load(ctx context.Context) error {
	h.loading.Lock()
	defer h.loading.Unlock()
	if h.loaded != nil {
		return nil
	}
	_, err := h.load(ctx)
	return err
}

func (h *History) load(ctx context.Context) (map[*queue]*tally, error) {
	splitter, err := segment.NewSplitter(len(h.queues), h.cycles.spoolDir)
	if err != nil {
		return nil, err
	}
	tallies, err := split(ctx, h.cycles, h.queues, splitter)
	if err != nil {
		splitter.Release()
		return nil, err
	}
	h.loaded = splitter
	return tallies, nil
}

func (h *History) openSplit(ctx context.Context, s manifest.Segment) (*segment.Reader, error) {
	if err := h.Load(ctx); err != nil {
		return nil, err
	}
	return h.loaded.Open(s)
}

// Close frees the spool, and lets the cycles be deleted again.
func (h *History) Close() {
	if h.loaded != nil {
		h.loaded.Release()
	}
	h.cycles.close()
}
