package restore

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/content"
)

// mayHaveExpired is the most messages that TTLs can have removed by now.
func (t *transfer) mayHaveExpired() int64 {
	switch ttl, set := t.rules.Bound("message-ttl"); {
	case !set:
		return t.expired
	case mayHavePassed(ttl, t.progress.StartedAt):
		return math.MaxInt64
	}
	return t.progress.Existing + t.expired
}

// mayHavePassed asks for only half of the TTL, to allow for an earlier run's clock.
func mayHavePassed(ttlMillis int64, start time.Time) bool {
	return time.Since(start).Milliseconds() >= ttlMillis/2
}

// countExpired sets how many of the confirmed messages may have outlived their
// own expiration. A manifest says only how many have one, so this reads the
// segments again, and is for a queue with a shortfall that nothing else explains.
func (r *restore) countExpired(ctx context.Context, t *transfer) error {
	var expiring int64
	for i := range t.parts {
		expiring += t.parts[i].ExpiringCount
	}
	if expiring == 0 || !r.readable {
		t.expired = expiring
		return nil
	}
	records := r.newFeed(ctx, t, 0)
	defer records.close()
	t.expired = 0
	for range min(t.progress.Confirmed, t.Messages) {
		record, err := records.next(func() error { return nil })
		if err != nil {
			return fmt.Errorf("read the expirations of queue %s: %w", t.Source, err)
		}
		if record.Kind == archive.StreamRecord {
			// Its TTL is in AMQP 1.0's form, which the broker converts.
			t.expired = expiring
			return nil
		}
		if ttl, set := expirationOf(record); set && mayHavePassed(ttl, t.progress.StartedAt) {
			t.expired++
		}
	}
	return nil
}

func expirationOf(record *archive.Record) (millis int64, set bool) {
	properties, err := content.Parse(record.Properties)
	if err != nil {
		return 0, false
	}
	text, _ := properties.Text(content.Expiration)
	millis, err = strconv.ParseInt(string(text), 10, 64)
	return millis, err == nil
}
