package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// blocksAhead lets reading go on while the disk takes a piece.
const blocksAhead = 6

// WriteOptions says how segments are written. A zero field takes the default
// of the backup section.
type WriteOptions struct {
	Compression config.Compression
	Level       int
	// MaxBytes bounds a segment's uncompressed size, unless it has one record.
	MaxBytes    int64
	MaxInterval time.Duration
	SpoolDir    string
	// Claim, if set, must still hold whenever the manifest is written.
	Claim *Claim
}

func (o WriteOptions) withDefaults() WriteOptions {
	defaults := config.Default().Backup
	o.Compression = cmp.Or(o.Compression, defaults.Compression)
	o.Level = cmp.Or(o.Level, defaults.CompressionLevel)
	o.MaxBytes = cmp.Or(o.MaxBytes, defaults.SegmentMaxBytes)
	o.MaxInterval = cmp.Or(o.MaxInterval, time.Duration(defaults.SegmentMaxIntervalMs)*time.Millisecond)
	return o
}

// Draft is a backup being written. It is safe for concurrent use, but for
// Commit and PutDefinitions, neither of which may overlap itself.
type Draft struct {
	archive     *Archive
	id          string
	options     WriteOptions
	started     time.Time
	compressor  compressor
	compressors crew
	extension   string
	encryptedTo []string
	spool       *spool
	// These bound the blocks between Append and the spool. Throttled writers wait
	// for the disk itself, so they must not have the slots that a hold needs.
	heldSlots, throttledSlots chan struct{}
	// relaySlots has an element for each relay in use.
	relaySlots chan struct{}
	// definitionsTaken counts the names for the definitions that are not free.
	definitionsTaken int
	// runningHead is how the running manifest that this draft last wrote begins.
	runningHead []byte
	// err is why nothing can be written.
	err error
}

// NewDraft starts or resumes the backup id. It writes nothing.
func (a *Archive) NewDraft(id string, options WriteOptions) *Draft {
	options = options.withDefaults()
	compressor, err := newCompressor(options.Compression, options.Level)
	d := &Draft{
		archive:        a,
		id:             id,
		options:        options,
		started:        time.Now(),
		compressor:     compressor,
		extension:      compressor.extension + a.keys.recipients.extension(),
		encryptedTo:    a.keys.recipients.tails(),
		spool:          newSpool(options.SpoolDir),
		heldSlots:      make(chan struct{}, 2*cores+blocksAhead),
		throttledSlots: make(chan struct{}, 2*cores+blocksAhead),
		relaySlots:     make(chan struct{}, relaysAtOnce),
		err:            cmp.Or(config.ValidateBackupID(id), err),
	}
	if keeper, ok := a.store.(storage.Keeper); ok {
		d.spool.kept = keeper.KeepsFilesFrom(d.spool.dir)
	}
	return d
}

// CheckSpool finds an unusable spool directory before any message depends on it.
func CheckSpool(dir string) error {
	spool := newSpool(dir)
	file, _, err := spool.createFile()
	if err != nil {
		return err
	}
	_, err = file.Write([]byte{0})
	return spool.failure(errors.Join(err, file.Close()))
}

// SpoolRoom returns how many bytes the spool directory has free.
func SpoolRoom(dir string) (int64, error) {
	spool := newSpool(dir)
	free, err := freeBytes(spool.dir)
	return free, spool.failure(err)
}

// Discard deletes the segments of a read that was abandoned.
func (d *Draft) Discard(ctx context.Context, segments []Segment) error {
	return inParallel(ctx, requestsAtOnce, segments, func(ctx context.Context, _ int, segment Segment) error {
		return d.archive.store.Delete(ctx, fullKey(d.id, segment.Key))
	})
}

// DiscardUnencrypted deletes what an earlier run without recipients left in the
// folder of an encrypted backup. It takes the finished backup because, until
// there is one, a racing job's manifest could yet name those files.
func (d *Draft) DiscardUnencrypted(ctx context.Context, committed *Backup) error {
	if len(d.encryptedTo) == 0 {
		return nil
	}
	inUse := map[string]bool{}
	for _, object := range committed.Manifest.Objects() {
		inUse[object.Key] = true
	}
	var errs []error
	for stored, err := range d.archive.contents(ctx, d.id) {
		left := Object{Key: relativeKey(d.id, stored.Key)}
		if err == nil && !left.Encrypted() && !inUse[left.Key] && !strings.HasPrefix(left.Key, definitionsFolder+rollbackStem) {
			err = d.archive.store.Delete(ctx, stored.Key)
		}
		errs = append(errs, err)
	}
	return cmp.Or(errs...)
}

// Has reports whether an earlier run's segments can be reused: they are stored,
// match their checksums, and are encrypted to this run's recipients.
func (d *Draft) Has(ctx context.Context, segments []Segment) (bool, error) {
	if slices.ContainsFunc(segments, func(s Segment) bool { return !slices.Equal(s.EncryptedTo, d.encryptedTo) }) {
		return false, nil
	}
	err := inParallel(ctx, uploadsAtOnce, segments, func(ctx context.Context, _ int, segment Segment) error {
		return d.archive.download(ctx, d.id, segment.Object, io.Discard)
	})
	if errors.Is(err, ErrDamaged) {
		return false, nil
	}
	return err == nil, err
}
