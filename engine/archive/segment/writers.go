package segment

import (
	"cmp"
	"context"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// blocksAhead lets reading continue while the disk is busy.
const blocksAhead = 6

// Settings say how segments are written.
type Settings struct {
	Compression config.Compression
	Level       int
	MaxBytes    int64
	MaxInterval time.Duration
	SpoolDir    string
}

// Writers makes the writers of one backup, which share cores, memory and the spool.
type Writers struct {
	folder     folder.Folder
	recipients Recipients
	settings   Settings
	compressor compressor
	workers    workerPool
	spool      *spool.Spool
	// These bound the blocks between Append and the spool. Throttled writers wait for
	// the disk, so they must not take the slots of writers that hold messages.
	heldSlots, throttledSlots chan struct{}
	err                       error
}

// NewWriters touches neither storage nor the disk.
func NewWriters(backup folder.Folder, to Recipients, settings Settings) *Writers {
	compressor, err := newCompressor(settings.Compression, settings.Level)
	return &Writers{
		folder: backup, recipients: to, settings: settings, compressor: compressor,
		spool:          spool.New(settings.SpoolDir, backup.Store),
		heldSlots:      make(chan struct{}, 2*cores+blocksAhead),
		throttledSlots: make(chan struct{}, 2*cores+blocksAhead),
		err:            cmp.Or(config.ValidateBackupID(backup.ID), err),
	}
}

// Err says why nothing can be written, if the backup's id or the settings are invalid.
func (ws *Writers) Err() error { return ws.err }

// Start returns the writer of the segments whose keys begin with prefix. Ending ctx fails the writer.
func (ws *Writers) Start(ctx context.Context, prefix string, options WriterOptions) *Writer {
	ctx, fail := context.WithCancelCause(ctx)
	uploads := &uploader{
		folder:    ws.folder,
		prefix:    prefix,
		extension: ws.compressor.extension + ws.recipients.extension(),
		onStored:  options.OnStored,
		retry:     options.Retry,
		wake:      wait.NewSignal(),
		next:      max(options.FirstSequence, 1),
	}
	slots := ws.heldSlots
	if options.Throttle {
		slots, uploads.room = ws.throttledSlots, make(chan struct{}, TransfersAtOnce)
	}
	w := &Writer{
		maxBytes:    ws.settings.MaxBytes,
		maxInterval: ws.settings.MaxInterval,
		workers:     &ws.workers,
		ctx:         ctx,
		fail:        fail,
		slots:       slots,
		blocks:      make(chan *block, cap(slots)),
		uploads:     uploads,
	}
	if ws.err != nil {
		fail(ws.err)
	} else {
		w.compress = ws.compressor.forQueue()
	}
	w.finish = sync.OnceValue(w.drain)
	w.running.Go(func() { w.spoolBlocks(&encoder{spool: ws.spool, recipients: ws.recipients, mayWait: options.Throttle}) })
	w.running.Go(func() { uploads.run(ctx, fail) })
	return w
}
