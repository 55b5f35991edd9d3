package archive

// RecordKind tags a stored record.
type RecordKind byte

// The kinds of record.
const (
	// QueueRecord is a message as AMQP 0-9-1 delivers it.
	QueueRecord RecordKind = 1
	// StreamRecord is a stream entry's raw bytes.
	StreamRecord RecordKind = 2
)

// Record is one message. Its slices are borrowed: they are valid only until
// the call that passed or returned it is next made.
type Record struct {
	Kind RecordKind
	// CapturedAt is when the backup read it, in milliseconds since the epoch.
	CapturedAt int64
	// Body is a queue message's body, or a stream entry whole.
	Body []byte

	// A queue record's route, and its property flags and list as they were on the wire.
	Exchange, RoutingKey, Properties []byte

	// A stream record's offset, and its chunk's time in milliseconds since the epoch.
	Offset, StoredAt int64
}
