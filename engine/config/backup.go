package config

import (
	"cmp"
	"math"
)

// Compression is a segment's compression format.
type Compression string

// The compression formats.
const (
	Zstd          Compression = "zstd"
	LZ4           Compression = "lz4"
	NoCompression Compression = "none"
)

// RequeueStrategy is how the user would like held messages to be returned.
type RequeueStrategy string

// The requeue strategies.
const (
	RequeueCancel RequeueStrategy = "cancel"
	RequeueNack   RequeueStrategy = "nack"
	RequeueReject RequeueStrategy = "reject"
	RequeueGet    RequeueStrategy = "get"
)

// defaultQueuesAtOnce keeps a nearby broker busy.
const defaultQueuesAtOnce = 4

// Backup is the backup section.
type Backup struct {
	SegmentMaxBytes        int64           `json:"segment_max_bytes"          doc:"The uncompressed size at which a segment is closed."`
	SegmentMaxIntervalMs   int64           `json:"segment_max_interval_ms"    doc:"The age at which a segment is closed."`
	Compression            Compression     `json:"compression"                doc:"zstd, lz4 or none."`
	CompressionLevel       int             `json:"compression_level"          doc:"The zstd level, 1 to 22. A faster level is used while it compresses samples of the queue to within 1% of this level's size."`
	PrefetchCount          int             `json:"prefetch_count"             doc:"Messages in flight when reading a stream over AMQP 0-9-1, or a queue by basic.get, and the most that a drain asks for at once. It never limits what is captured; 0 lets the engine choose."`
	RequeueStrategy        RequeueStrategy `json:"requeue_strategy"           doc:"How messages are returned: cancel, nack, reject or get. Overridden where it would harm the queue."`
	MaxConcurrentQueues    int             `json:"max_concurrent_queues"      doc:"How many queues are read at once. With 0 it is four, and more if they are small and the broker is far away."`
	CheckpointIntervalSecs int             `json:"checkpoint_interval_secs"   doc:"The longest time between finishing a piece of work and recording it."`
	SyncIntervalSecs       int             `json:"sync_interval_secs"         doc:"The longest time between two syncs of the checkpoint to storage."`
	IncludeDefinitions     bool            `json:"include_definitions"        doc:"Back up vhosts, users, exchanges, queues, bindings and policies too." job:"defines"`
	StopAtCurrentDepth     bool            `json:"stop_at_current_depth"      doc:"Stop at the messages present at the start. When false, streams are followed until the job is stopped." job:"defines"`
	StreamEnabled          *bool           `json:"stream_enabled,omitempty"   doc:"Read streams over the stream protocol. If unset, it is used when the stream port answers. Otherwise streams are read over AMQP 0-9-1."`
	StreamConsumers        []string        `json:"stream_consumers,omitempty" doc:"Stream consumers that should have a stored offset. A consumer without one causes a warning. All stored offsets are backed up, whether listed here or not." job:"defines"`
	Incremental            bool            `json:"incremental,omitempty" doc:"Store only the messages of a stream that the previous backup lacks, and refer to earlier backups' segments for the rest. Prune keeps the segments that a backup refers to."`
	MaxHeldBytes           int64           `json:"max_held_bytes"             doc:"Broker memory that reads may use where the node's headroom cannot be read."`
	ForceQueues            []string        `json:"force_queues,omitempty"     doc:"Queues to read in spite of the rules that protect them and the broker; * and ? are wildcards." job:"defines"`
	AMQP10Queues           []string        `json:"amqp10_queues,omitempty" doc:"Queues to read over AMQP 1.0, besides those that are found to need it; * and ? are wildcards. Needs RabbitMQ 4." job:"defines"`
	AllowPartialQueues     []string        `json:"allow_partial_queues,omitempty" doc:"Queues that may be unread or incomplete without failing the job; * and ? are wildcards. The backup is still recorded as partial. Any other shortfall fails the job."`
	Drain                  []string        `json:"drain,omitempty" doc:"Queues whose messages are moved into the backup: each is removed from its queue once it is stored, so the backup is the only copy. * and ? are wildcards. It needs a fixed backup_id." job:"defines"`
	RequireQuiet           bool            `json:"require_quiet" doc:"Fail if a selected queue has a consumer or an unacknowledged message, or changes while the backup runs. The backup waits for the broker's statistics before and after it reads."`
	SpoolDir               string          `json:"spool_dir,omitempty"        doc:"Where segments wait for upload. Defaults to the system's temporary directory."`
	Journal                Journal         `json:"journal" doc:"Record every message that arrives in some queues. Only the executor's continuous backup can."`
}

func defaultBackup() Backup {
	return Backup{
		SegmentMaxBytes:        128 << 20,
		SegmentMaxIntervalMs:   60_000,
		Compression:            Zstd,
		CompressionLevel:       3,
		RequeueStrategy:        RequeueCancel,
		CheckpointIntervalSecs: 5,
		SyncIntervalSecs:       30,
		IncludeDefinitions:     true,
		StopAtCurrentDepth:     true,
		MaxHeldBytes:           256 << 20,
		Journal:                Journal{MaxBytes: defaultJournalBytes},
	}
}

// QueuesAtOnce is how many queues of any size may be in progress.
func (b Backup) QueuesAtOnce() int { return cmp.Or(b.MaxConcurrentQueues, defaultQueuesAtOnce) }

// Validate checks the backup section.
func (b Backup) Validate() error {
	f := findings{section: "backup"}
	inRange(&f, "segment_max_bytes", b.SegmentMaxBytes, 1, maxSegmentBytes)
	inRange(&f, "segment_max_interval_ms", b.SegmentMaxIntervalMs, 1, maxIntervalSecs*1000)
	oneOf(&f, "compression", b.Compression, Zstd, LZ4, NoCompression)
	if b.Compression == Zstd {
		inRange(&f, "compression_level", b.CompressionLevel, 1, maxZstdLevel)
	}
	inRange(&f, "prefetch_count", b.PrefetchCount, 0, math.MaxUint16)
	oneOf(&f, "requeue_strategy", b.RequeueStrategy, RequeueCancel, RequeueNack, RequeueReject, RequeueGet)
	inRange(&f, "max_concurrent_queues", b.MaxConcurrentQueues, 0, maxConcurrentQueues)
	inRange(&f, "checkpoint_interval_secs", b.CheckpointIntervalSecs, 1, maxIntervalSecs)
	inRange(&f, "sync_interval_secs", b.SyncIntervalSecs, 1, maxIntervalSecs)
	checkNames(&f, "stream_consumers", b.StreamConsumers)
	if len(b.StreamConsumers) > 0 && b.StreamEnabled != nil && !*b.StreamEnabled {
		f.add("stream_consumers", "stored offsets can be read only over the stream protocol, but stream_enabled is false. Remove one of the two settings")
	}
	if b.Incremental && b.StreamEnabled != nil && !*b.StreamEnabled {
		f.add("incremental", "only the stream protocol can show that a stream is the same as before, but stream_enabled is false. Remove one of the two settings")
	}
	if b.MaxHeldBytes < 1 {
		f.add("max_held_bytes", "%d would let no message be read. Use a positive size", b.MaxHeldBytes)
	}
	checkNames(&f, "force_queues", b.ForceQueues)
	checkNames(&f, "amqp10_queues", b.AMQP10Queues)
	checkNames(&f, "allow_partial_queues", b.AllowPartialQueues)
	if b.RequireQuiet && !b.StopAtCurrentDepth {
		f.add("require_quiet", "cannot hold for a continuous backup, which follows what arrives. Remove it, or set stop_at_current_depth to true")
	}
	localPath(&f, "spool_dir", b.SpoolDir)
	b.checkDrain(&f)
	b.Journal.check(&f, !b.StopAtCurrentDepth)
	return f.err()
}
