package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/inspect"
	"terraform-provider-rabbitmqbackup/engine/restore/publish"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
)

var errReplicaBehind = errors.New("the stream's leader has every message, but the replica that was read is behind. " +
	"When the replica has caught up, run the same job again")

// streamCheck finds a stream's restored entries in the target. From where they
// are, it maps their offsets and stores the consumers' new offsets.
type streamCheck struct {
	job    Job
	queue  *publish.Result
	client *stream.Client
}

// run also compares each entry with the backup's, if compare is set.
func (s streamCheck) run(ctx context.Context, compare bool) error {
	t, result := &s.queue.Tally, s.queue.Report
	place := newPlacement(t, t.PublisherName(s.job.Attempt))
	entries := &comparison{left: t.Messages}
	if compare {
		entries.feed, place.check = s.job.Source.NewFeed(ctx, t.Queue, 0), entries.check
		defer entries.feed.Close()
	}
	switch sequence, err := s.findEntries(ctx, place); {
	case errors.Is(err, broker.ErrNoReplica):
		s.job.Warn(fmt.Sprintf("stream %s is restored, but its offsets are not mapped, and its consumers' offsets are not stored: %v", t.Target, err))
		return checkCount(t, s.job.Settings.RestartWith, result)
	case err != nil:
		return fmt.Errorf("read back stream %s: %w", t.Target, err)
	case t.Rules.Trims():
		// Retention would explain a shortfall, but only in the stream that this job filled.
		if err := t.CheckSequence(sequence, t.Messages, s.job.Settings.RestartWith); err != nil {
			return err
		}
	}
	t.Found.Ready = t.Progress.Existing + place.found
	if err := checkCount(t, s.job.Settings.RestartWith, result); err != nil {
		return err
	}
	if compare && result.Verified != "" {
		if entries.left > 0 {
			return fmt.Errorf("entry %d of %d of the backup is missing or altered in stream %s. Find what changed the stream. Then %s",
				t.Messages-entries.left+1, t.Messages, t.Target, t.Redo(s.job.Settings.RestartWith, "delete the stream and run the job again"))
		}
		result.Verified = config.VerifyContent
	}
	return s.mapOffsets(ctx, place)
}

// findEntries reads until the replica has shown the last entry, unless the leader
// lacks that entry too. It returns the last publishing id that the stream has.
func (s streamCheck) findEntries(ctx context.Context, place *placement) (sequence int64, _ error) {
	t := s.queue
	// The timeout starts again whenever the replica shows more.
	for done := false; !done; {
		reached := place.next
		advanced, err := wait.Until(ctx, inspect.StreamCountTimeout, inspect.RecountInterval, func() (bool, error) {
			status, err := s.client.Status(ctx, t.Target.Name, nil)
			if err == nil && !status.Empty {
				err = place.locate(ctx, s.client, status.LastChunk, minSkipBytes*t.Messages/max(1, t.Bytes))
			}
			if sequence = place.last; err == nil && !place.isWhole() {
				sequence, err = s.client.Sequence(ctx, t.Target.Name, place.publisher)
			}
			done = place.isWhole() || sequence < t.Messages
			return done || place.next > reached, err
		})
		if err != nil || !advanced {
			return sequence, cmp.Or(err, errReplicaBehind)
		}
	}
	return sequence, nil
}

func (s streamCheck) mapOffsets(ctx context.Context, place *placement) (err error) {
	source := s.queue.SourceOffsets
	if source == nil {
		if source, err = s.readSourceOffsets(ctx); err != nil {
			return err
		}
	}
	mapped := source.MapTo(place.runs)
	mapped.Approximate, s.queue.Report.Offsets = place.shared, mapped
	for i := range mapped.Consumers {
		consumer := &mapped.Consumers[i]
		if err := s.storeOffset(ctx, consumer, place.firstForeign); err != nil {
			return fmt.Errorf("could not store the offset of consumer %q in stream %s: %w. Run the same job again", consumer.Name, s.queue.Target, err)
		}
		if consumer.NotStored != "" {
			s.job.Warn(fmt.Sprintf("stream %s: %s", s.queue.Target, consumer))
		}
	}
	return nil
}

func (s streamCheck) readSourceOffsets(ctx context.Context) (*offsets.Source, error) {
	feed, source := s.job.Source.NewFeed(ctx, s.queue.Queue, 0), offsets.NewSource(s.queue.Recorded.Stream)
	defer feed.Close()
	for range s.queue.Messages {
		m, err := feed.Next(nil)
		if err != nil {
			return nil, err
		}
		source.Add(m.Offset)
	}
	return source, nil
}

// storeOffset stores a consumer's new offset, unless the consumer would then skip a message.
func (s streamCheck) storeOffset(ctx context.Context, consumer *offsets.Consumer, firstForeign int64) error {
	name := s.queue.Target.Name
	switch {
	case consumer.Target == nil:
		consumer.NotStored = "the offset comes before every restored message. Start the consumer from the first message"
		return nil
	case s.queue.Progress.Existing > 0 || firstForeign <= *consumer.Target:
		consumer.NotStored = "the consumer would skip messages that this job did not put in the stream"
		return nil
	}
	status, err := s.client.Status(ctx, name, []string{consumer.Name})
	if err != nil {
		return err
	}
	stored, has := status.Consumers[consumer.Name]
	if !has {
		return s.client.StoreOffset(ctx, name, consumer.Name, *consumer.Target)
	}
	if stored != *consumer.Target {
		consumer.NotStored = fmt.Sprintf("the consumer has already stored offset %d on the target", stored)
	}
	return nil
}

// comparison looks for the backup's entries, in order, among a stream's.
type comparison struct {
	feed   *records.Feed
	wanted *message.Message
	left   int64
}

func (c *comparison) check(_ int64, entry []byte) (err error) {
	if c.wanted == nil && c.left > 0 {
		if c.wanted, err = c.feed.Next(nil); err != nil {
			return err
		}
	}
	if c.wanted != nil && bytes.Equal(entry, c.wanted.Body) {
		c.wanted = nil
		c.left--
	}
	return nil
}
