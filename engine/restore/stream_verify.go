package restore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/inspect"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
)

// verifyStream finds the transfer's entries in the target, and on that basis
// maps their offsets and carries the consumers' over.
func (r *restore) verifyStream(ctx context.Context, t *transfer) error {
	client := r.target.StreamClient(t.Target.Vhost)
	place := r.newPlacement(t)
	var compared *comparison
	if r.settings.Verify == config.VerifyContent {
		compared = &comparison{feed: r.records.NewFeed(ctx, t.Queue, 0), left: t.Messages}
		defer compared.feed.Close()
		place.check = compared.check
	}
	switch stored, err := findEntries(ctx, client, t, place); {
	case errors.Is(err, broker.ErrNoReplica):
		r.warn("stream %s is restored, but its offsets are not mapped, nor its consumers' carried over: %v", t.Target, err)
		return r.judgeCount(t)
	case err != nil:
		return fmt.Errorf("read stream %s back: %w", t.Target, err)
	case !place.isWhole() && t.Rules.Trims():
		// Retention would explain the shortfall, but only in the stream that was filled.
		return errors.New(t.Replaced(stored).String())
	}
	t.Found.Ready = t.Progress.Existing + place.found
	if err := r.judgeCount(t); err != nil {
		return err
	}
	if compared != nil && t.report.Verified != "" {
		if compared.left > 0 {
			return fmt.Errorf("stream %s does not hold entry %d of %d as the backup has it", t.Target, t.Messages-compared.left+1, t.Messages)
		}
		t.report.Verified = config.VerifyContent
	}
	return r.mapOffsets(ctx, client, t, place)
}

// findEntries goes on until the replica has shown the last entry, unless the
// leader does not have that either. It returns the leader's last number then.
func findEntries(ctx context.Context, client *stream.Client, t *transfer, place *placement) (stored int64, _ error) {
	for gained, reached := time.Now(), place.next; ; reached = place.next {
		status, err := client.Status(ctx, t.Target.Name, nil)
		if err == nil && !status.Empty {
			err = place.locate(ctx, client, status.LastChunk, worthSkipping*t.Messages/max(1, t.Bytes()))
		}
		if err != nil || place.isWhole() {
			return place.last, err
		}
		if stored, err = client.Sequence(ctx, t.Target.Name, place.publisher); err != nil || stored < t.Messages {
			return stored, err
		}
		if place.next > reached {
			gained = time.Now()
		} else if time.Since(gained) > inspect.StreamCountTimeout {
			return stored, errors.New("the leader has every message, but the replica that was read is behind; run the same job again once it has caught up")
		}
		if err := wait.For(ctx, inspect.RecountInterval); err != nil {
			return stored, err
		}
	}
}

// comparison looks for a transfer's records, in order, among a stream's entries.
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

func (r *restore) mapOffsets(ctx context.Context, client *stream.Client, t *transfer, place *placement) error {
	if t.sources == nil {
		if err := r.recallSources(ctx, t); err != nil {
			return err
		}
	}
	offsets := t.sources.mapTo(place.runs)
	offsets.Approximate, t.report.Offsets = place.shared, offsets
	for i := range offsets.Consumers {
		consumer := &offsets.Consumers[i]
		if err := carryOver(ctx, client, t, consumer, place.firstForeign); err != nil {
			return fmt.Errorf("store the offset of consumer %q in stream %s: %w; run the same job again", consumer.Name, t.Target, err)
		}
		if consumer.NotStored != "" {
			r.warn("stream %s: %s", t.Target, consumer)
		}
	}
	return nil
}

// recallSources reads the backup again, for a transfer that an earlier run began.
func (r *restore) recallSources(ctx context.Context, t *transfer) error {
	feed := r.records.NewFeed(ctx, t.Queue, 0)
	defer feed.Close()
	t.sources = newSourceOffsets(t.Recorded.Stream)
	for range t.Messages {
		record, err := feed.Next(nil)
		if err != nil {
			return err
		}
		t.sources.add(record.Offset)
	}
	return nil
}

// carryOver stores a consumer's new offset, unless that would make it skip a message.
func carryOver(ctx context.Context, client *stream.Client, t *transfer, consumer *ConsumerOffset, firstForeign int64) error {
	switch {
	case consumer.Target == nil:
		consumer.NotStored = "it comes before every restored message; start the consumer from the first"
		return nil
	case t.Progress.Existing > 0 || firstForeign <= *consumer.Target:
		consumer.NotStored = "the consumer would skip messages that this job did not put in the stream"
		return nil
	}
	status, err := client.Status(ctx, t.Target.Name, []string{consumer.Name})
	if err != nil {
		return err
	}
	stored, has := status.Consumers[consumer.Name]
	if !has {
		return client.StoreOffset(ctx, t.Target.Name, consumer.Name, *consumer.Target)
	}
	if stored != *consumer.Target {
		consumer.NotStored = fmt.Sprintf("the consumer has stored %d there itself", stored)
	}
	return nil
}
