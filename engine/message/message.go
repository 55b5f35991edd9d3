// Package message has the one type in which a message travels: from the broker
// to a segment, and from a segment back to the broker.
package message

// Kind says where a message was read, and so which of its fields are set. Its
// values are stored.
type Kind byte

// The kinds of message.
const (
	// FromQueue is a message as AMQP 0-9-1 delivers it.
	FromQueue Kind = 1
	// FromStream is a stream entry's raw bytes, which are AMQP 1.0 sections.
	FromStream Kind = 2
	// FromAMQP10 is a queue message as AMQP 1.0 delivers it: its sections, whole, in Body.
	FromAMQP10 Kind = 3
	// Depth is no message, but the journal's note of how many its queue had.
	Depth Kind = 4
)

// HasSections reports whether Body is in AMQP 1.0 encoding, with the properties in it.
func (k Kind) HasSections() bool { return k == FromStream || k == FromAMQP10 }

// Message is a message in wire form. Its slices are borrowed: they are valid
// only until the next message from the same source.
type Message struct {
	Kind Kind
	// CapturedAt is when the backup read it, in milliseconds since the epoch.
	CapturedAt int64
	// Body is a queue message's body, or a stream entry whole.
	Body []byte

	// A queue message's route, and its property flags and list.
	Exchange, RoutingKey, Properties []byte

	// A stream entry's offset, and its chunk's time in milliseconds since the epoch.
	Offset, StoredAt int64

	// Queue is set only in the journal: it is the number that the manifest gives the queue.
	// The message arrived, or the depth held, at some moment from Earliest to CapturedAt.
	Queue    uint32
	Earliest int64
	// A depth's counts. Unacknowledged is -1 if the broker did not give it.
	Ready, Unacknowledged int64
}
