package restore

import (
	"context"
	"errors"
	"math"

	"terraform-provider-rabbitmqbackup/engine/broker/stream"
)

const (
	// worthSkipping is how long a stretch must be for finding its end to be quicker than reading it.
	worthSkipping = 32 << 20
	// nearbyProbes is how many chunks are tried around the place where a stretch should end.
	nearbyProbes = 4
	// entrySizeBytes precede each entry in a stream's file.
	entrySizeBytes = 4
)

var errAllFound = errors.New("every restored entry is accounted for")

// placement is where a transfer's entries are in the target. Nothing but the
// stream itself can tell: confirms carry no offset, and the broker takes up some
// for its own records.
type placement struct {
	stream, publisher string
	total             int64
	// perFile is about how many entries fill one of the stream's files.
	perFile int64

	// next is the first offset that has not been looked at.
	next int64
	runs runs
	// recorded is the highest number that the broker has noted, and last the highest placed or gone.
	recorded, last int64
	found          int64
	shared         bool
	// firstForeign is the offset of the first message that is not ours.
	firstForeign int64
	// check, if set, sees each entry of the chunks that have ours.
	check func(offset int64, entry []byte) error
}

func (r *restore) newPlacement(t *transfer) *placement {
	return &placement{
		stream: t.Target.Name, publisher: r.publisherName(t), total: t.Messages,
		perFile: t.Rules.StreamFileBytes() / (t.Bytes()/max(1, t.Messages) + entrySizeBytes),
		next:    t.Progress.StreamStart, firstForeign: math.MaxInt64,
	}
}

func (p *placement) add(chunk *stream.Chunk) error {
	number, earlier := chunk.Sequence(p.publisher)
	p.next, p.recorded = chunk.Next, max(p.recorded, number)
	if earlier {
		// Any of these that are not placed by now, retention has removed.
		p.last = max(p.last, number)
	}
	ours := min(p.recorded-p.last, chunk.Messages())
	if ours < chunk.Messages() {
		p.firstForeign, p.shared = min(p.firstForeign, chunk.First), p.shared || ours > 0
	}
	if ours > 0 {
		p.runs, p.last, p.found = p.runs.with(run{p.recorded - ours + 1, chunk.First, ours}), p.recorded, p.found+ours
	}
	if ours > 0 && p.check != nil {
		if err := chunk.Each(p.check); err != nil {
			return err
		}
	}
	if p.isWhole() {
		return errAllFound
	}
	return nil
}

// isWhole reports whether the stream has accounted for the last entry.
func (p *placement) isWhole() bool { return p.last >= p.total }

// skip places all up to the chunk's end unread, and reports whether it could.
// If as many of our numbers as offsets lie in between, nothing else does.
func (p *placement) skip(chunk *stream.Chunk) bool {
	last, _ := chunk.Sequence(p.publisher)
	count := chunk.Next - p.next
	if chunk.Messages() == 0 || count <= 0 || last-p.last != count {
		return false
	}
	p.runs, p.found = p.runs.with(run{p.last + 1, p.next, count}), p.found+count
	p.next, p.last, p.recorded = chunk.Next, last, last
	return true
}

// chunkReader is the part of [stream.Client] that a search needs.
type chunkReader interface {
	Read(ctx context.Context, stream string, from, through int64, visit func(*stream.Chunk) error) error
	Outline(ctx context.Context, stream string, offset int64, visit func(*stream.Chunk) error) error
}

// locate places the entries in a stream whose last chunk starts at end. It skips
// what it can, unless they are to be checked, and reads the rest.
func (p *placement) locate(ctx context.Context, chunks chunkReader, end, shortest int64) (err error) {
	if p.check == nil {
		err = p.skipStretches(ctx, chunks, end, shortest)
	}
	if err == nil && p.hasMore(end) {
		err = chunks.Read(ctx, p.stream, p.next, end, p.add)
	}
	if errors.Is(err, errAllFound) {
		return nil
	}
	return err
}

func (p *placement) hasMore(end int64) bool { return !p.isWhole() && p.next <= end }

// skipStretches goes on until a stretch has fewer entries than shortest.
func (p *placement) skipStretches(ctx context.Context, chunks chunkReader, end, shortest int64) error {
	for p.hasMore(end) {
		// This chunk is the first, or the one at which the last stretch ended.
		if err := chunks.Outline(ctx, p.stream, p.next, p.add); err != nil {
			return err
		}
		from := p.next
		// Until one is found, it is unknown how many of ours retention has removed.
		if p.found > 0 {
			if err := p.skipStretch(ctx, chunks, end); err != nil {
				return err
			}
		}
		if p.next-from < shortest {
			break
		}
	}
	return nil
}

// skipStretch finds the end of the offsets that are all ours, from next on. It looks
// where the file should end, as the broker takes an offset there, and then bisects.
func (p *placement) skipStretch(ctx context.Context, chunks chunkReader, end int64) error {
	end = min(end, p.next+p.total-p.last-1)
	likely := p.next + p.perFile
	for probes := 0; p.next <= end; probes++ {
		probe := p.next + (end-p.next)/2
		if probes < nearbyProbes {
			probe = min(max(likely, p.next), end)
		}
		err := chunks.Outline(ctx, p.stream, probe, func(chunk *stream.Chunk) error {
			if !p.skip(chunk) {
				end = min(chunk.First, probe) - 1
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
