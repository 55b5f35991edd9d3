package manifest

// DigestSize is the length of each digest in an [InFlight].
const DigestSize = 8

// InFlight describes messages that a backup has stored, and that their queue may still have
// because the acknowledgement was yet to be sent. Package redelivery writes and reads it.
type InFlight struct {
	// Stored has a digest of each such message.
	Stored []byte `json:"stored"`
	// Next has a digest of each message that was delivered after them, and is not stored.
	Next []byte `json:"next,omitempty"`
	// Last means that the queue had no other message that was ever delivered, and no consumer of the backup to deliver to.
	Last bool `json:"last,omitempty"`
	// Behind means that a quorum queue may put the messages behind others that were returned earlier.
	Behind bool `json:"behind,omitempty"`
	// Depth is how many messages the queue has if they were not acknowledged and no other client has used it, or 0 if that is unknown.
	Depth int64 `json:"depth,omitempty"`
	// Returned means that they are known not to have been acknowledged.
	Returned bool `json:"returned,omitempty"`
}

// Count returns how many messages are stored.
func (f InFlight) Count() int64 { return int64(len(f.Stored) / DigestSize) }
