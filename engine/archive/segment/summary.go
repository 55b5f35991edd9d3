package segment

import (
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// maxUserIDs bounds a segment's list. A stream's publishers may put anything in
// that property, and a plan only asks whether any differs from its own login.
const maxUserIDs = 32

// Summary gathers what the manifest says of a segment's records.
type Summary struct {
	segment            manifest.Segment
	exchanges, userIDs nameSet
}

// NewSummary returns the summary of no records.
func NewSummary() *Summary { return &Summary{exchanges: nameSet{}, userIDs: nameSet{}} }

// add counts r, whose stored form has size bytes.
func (s *Summary) add(r *message.Message, size int64) {
	s.segment.UncompressedBytes += size
	s.Add(r)
}

// Add counts r in all but the size of the file.
func (s *Summary) Add(r *message.Message) {
	segment := &s.segment
	if segment.RecordCount == 0 {
		segment.BackedUpAt = manifest.Range{First: r.CapturedAt, Last: r.CapturedAt}
	}
	segment.BackedUpAt.Extend(r.CapturedAt)
	segment.RecordCount++
	segment.BodyBytes += amqp10.BodySize(r)
	segment.LargestMessage = max(segment.LargestMessage, int64(len(r.Body)))

	if r.Queue != 0 {
		segment.ArrivedAt = segment.ArrivedAt.Extend(r.Earliest).Extend(r.CapturedAt)
		segment.Queues = segment.Queues.With(r.Queue)
		return // The rest would mix many queues, so it would tell a plan nothing.
	}
	switch r.Kind {
	case message.FromStream:
		segment.Offsets = segment.Offsets.Extend(r.Offset)
		segment.StoredAt = segment.StoredAt.Extend(r.StoredAt)
		s.addEntry(r.Body)
	case message.FromAMQP10:
		exchange, _ := amqp10.ParseQueued(r.Body).Route()
		s.exchanges.add(exchange)
		s.addEntry(r.Body)
	case message.FromQueue:
		s.addMessage(r)
	}
}

func (s *Summary) addEntry(raw []byte) {
	var entry amqp10.Summary
	entry.Read(raw)
	s.addTimestamp(entry.CreationTime, entry.HasCreationTime)
	if entry.UserID != nil {
		s.addUserID(entry.UserID)
	}
	if entry.Expires {
		s.segment.ExpiringCount++
	}
}

func (s *Summary) addMessage(r *message.Message) {
	s.exchanges.add(r.Exchange)
	properties, err := content.Parse(r.Properties)
	if err != nil {
		return // The bytes are still stored, but they add nothing to the summary.
	}
	s.addTimestamp(manifest.TimestampMillis(&properties))
	if userID, ok := properties.Text(content.UserID); ok {
		s.addUserID(userID)
	}
	if properties.Has(content.Expiration) {
		s.segment.ExpiringCount++
	}
	// This is how a stream that is read over AMQP 0-9-1 gives its offsets.
	if offset, ok := properties.Counter(content.StreamOffsetHeader); ok {
		s.segment.Offsets = s.segment.Offsets.Extend(offset)
	}
}

func (s *Summary) addUserID(id []byte) {
	if len(s.userIDs) < maxUserIDs {
		s.userIDs.add(id)
	}
}

func (s *Summary) addTimestamp(millis int64, present bool) {
	if present {
		s.segment.TimestampedCount++
		s.segment.Timestamps = s.segment.Timestamps.Extend(millis)
	}
}

// Result describes the records so far.
func (s *Summary) Result() manifest.Segment {
	segment := s.segment
	segment.Exchanges = slices.Sorted(maps.Keys(s.exchanges))
	segment.UserIDs = slices.Sorted(maps.Keys(s.userIDs))
	return segment
}

type nameSet map[string]struct{}

// add allocates only for a name that is new.
func (s nameSet) add(name []byte) {
	if _, seen := s[string(name)]; !seen {
		s[string(name)] = struct{}{}
	}
}
