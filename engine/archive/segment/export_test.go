package segment

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
)

const BlockBytes = blockBytes

var (
	AppendHead   = appendHead
	Cores        = cores
	ErrAborted   = errWriterAborted
	CountRecords = Keyring{}.countRecords
	NewReader    = Keyring{}.newReader
)

// Summarize returns what the manifest says of a segment of these records.
func Summarize(records ...message.Message) manifest.Segment {
	s := NewSummary()
	for _, r := range records {
		s.add(&r, 1)
	}
	return s.Result()
}
