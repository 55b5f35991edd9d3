package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// noChunk is the broker's figure for a chunk that does not exist.
	noChunk = -1

	storeTimeout, storePoll = 30 * time.Second, 20 * time.Millisecond
)

// Status is how far one replica of a stream goes, and how far consumers have come.
type Status struct {
	// Empty says that nothing was ever written, and the other fields are zero.
	Empty bool
	// First is the oldest offset left. LastChunk is where the newest chunk
	// starts: only reading it tells where it ends.
	First, LastChunk int64
	// Consumers holds the stored offset of each consumer that has one.
	Consumers map[string]int64
}

// Status returns a stream's bounds, and the named consumers' stored offsets.
// The bounds are those of the node that answers, or of any replica if it has none.
func (c *Client) Status(ctx context.Context, stream string, consumers []string) (Status, error) {
	conn, err := c.dial(ctx, 0)
	if err != nil {
		return Status{}, err
	}
	defer conn.close()
	// The offsets come first, so that none is past the bounds.
	offsets, err := conn.storedOffsets(stream, consumers)
	if err != nil {
		return Status{}, err
	}
	status, err := conn.bounds(stream)
	if errors.Is(err, refusal(codeNotAvailable)) && !conn.hasStats() {
		status, err = c.boundsAtReplica(ctx, stream)
	}
	if !status.Empty {
		status.Consumers = offsets
	}
	return status, err
}

// StoreOffset sets a consumer's stored offset, and waits until it reads back:
// the broker does not answer the request itself, even to refuse it.
func (c *Client) StoreOffset(ctx context.Context, stream, consumer string, offset int64) error {
	conn, err := c.dial(ctx, 0)
	if err != nil {
		return err
	}
	defer conn.close()
	if err := conn.send(newFrame(storeOffset).string(consumer).string(stream).int64(offset)); err != nil {
		return err
	}
	readsBack, err := wait.Until(ctx, storeTimeout, storePoll, func() (bool, error) {
		offsets, err := conn.storedOffsets(stream, []string{consumer})
		stored, found := offsets[consumer]
		return found && stored >= offset, err
	})
	if err == nil && !readsBack {
		return fmt.Errorf("the stream is %w: it did not store the offset in %v. Check the broker's log, and the user's permissions on the stream", broker.ErrUnavailable, storeTimeout)
	}
	return err
}

func (c *conn) storedOffsets(stream string, consumers []string) (map[string]int64, error) {
	offsets := map[string]int64{}
	for _, consumer := range consumers {
		switch answer, err := c.call(newRequest(queryOffset).string(consumer).string(stream)); {
		case err == nil:
			offsets[consumer] = answer.Int64()
		case !errors.Is(err, refusal(codeNoOffset)):
			return nil, err
		}
	}
	return offsets, nil
}

func (c *conn) bounds(stream string) (Status, error) {
	if !c.hasStats() {
		return c.scanBounds(stream)
	}
	answer, err := c.call(newRequest(streamStats).string(stream))
	if err != nil {
		return Status{}, err
	}
	first, last := int64(noChunk), int64(noChunk)
	for n := answer.Uint32(); n > 0 && !answer.Short; n-- {
		switch name, value := readString(answer), answer.Int64(); name {
		case "first_chunk_id":
			first = value
		case "last_chunk_id", "committed_chunk_id": // A replica may be behind on either.
			last = max(last, value)
		}
	}
	switch {
	case answer.Short:
		return Status{}, c.lost(errMalformedFrame)
	case first == noChunk && last == noChunk:
		return Status{Empty: true}, nil
	default:
		return Status{First: max(first, 0), LastChunk: max(first, last)}, nil
	}
}
