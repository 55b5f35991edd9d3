package verify

import (
	"context"
	"errors"
	"math"

	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
)

const (
	// minSkipBytes is the length from which it is quicker to search for the end of a run than to read the run.
	minSkipBytes = 32 << 20
	// nearbyProbes is how many chunks are tried around the place where a run should end.
	nearbyProbes = 4
	// entrySizeBytes precede each entry in a stream's file.
	entrySizeBytes = 4
)

var errAllFound = errors.New("every restored entry is accounted for")

// placement is where the restored entries are in the target stream. Only the stream
// can tell: confirms carry no offset, and the broker uses some offsets for its own records.
type placement struct {
	stream, publisher string
	total             int64
	// perFile is about how many entries fill one of the stream's files.
	perFile int64

	// next is the first offset that has not been looked at.
	next int64
	runs offsets.Runs
	// recorded is the highest publishing id that the broker has noted. last is the
	// highest that is placed, or removed by retention.
	recorded, last int64
	found          int64
	// shared means that a chunk has both restored entries and another publisher's.
	shared bool
	// firstForeign is the offset of the first message that this job did not publish.
	firstForeign int64
	// check, if set, sees each entry of the chunks that have restored entries.
	check func(offset int64, entry []byte) error
}

func newPlacement(t *plan.Tally, publisher string) *placement {
	return &placement{
		stream: t.Target.Name, publisher: publisher, total: t.Messages,
		perFile: t.Rules.StreamFileBytes() / (t.Bytes/max(1, t.Messages) + entrySizeBytes),
		next:    t.Progress.StreamStart, firstForeign: math.MaxInt64,
	}
}

func (p *placement) add(chunk *stream.Chunk) error {
	number, earlier := chunk.Sequence(p.publisher)
	p.next, p.recorded = chunk.Next, max(p.recorded, number)
	if earlier {
		// Retention has removed the entries up to this id that are not placed by now.
		p.last = max(p.last, number)
	}
	restored := min(p.recorded-p.last, chunk.Messages())
	if restored < chunk.Messages() {
		p.firstForeign, p.shared = min(p.firstForeign, chunk.First), p.shared || restored > 0
	}
	if restored > 0 {
		p.runs, p.last, p.found = p.runs.With(offsets.Run{Number: p.recorded - restored + 1, Offset: chunk.First, Count: restored}), p.recorded, p.found+restored
	}
	if restored > 0 && p.check != nil {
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

// skip places the entries up to the chunk's end without reading them, and reports whether
// it could. If publishing ids and offsets have risen equally, no other entry lies between.
func (p *placement) skip(chunk *stream.Chunk) bool {
	last, _ := chunk.Sequence(p.publisher)
	count := chunk.Next - p.next
	if chunk.Messages() == 0 || count <= 0 || last-p.last != count {
		return false
	}
	p.runs, p.found = p.runs.With(offsets.Run{Number: p.last + 1, Offset: p.next, Count: count}), p.found+count
	p.next, p.last, p.recorded = chunk.Next, last, last
	return true
}

// chunkReader is the part of [stream.Client] that a search needs.
type chunkReader interface {
	Read(ctx context.Context, stream string, from, through int64, visit func(*stream.Chunk) error) error
	Outline(ctx context.Context, stream string, offset int64, visit func(*stream.Chunk) error) error
}

// locate places the entries in a stream whose last chunk starts at end. It skips
// what it can, unless the entries are to be checked, and reads the rest.
func (p *placement) locate(ctx context.Context, chunks chunkReader, end, shortest int64) (err error) {
	if p.check == nil {
		err = p.skipRuns(ctx, chunks, end, shortest)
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

// skipRuns goes on until a run has fewer entries than shortest.
func (p *placement) skipRuns(ctx context.Context, chunks chunkReader, end, shortest int64) error {
	for p.hasMore(end) {
		// This chunk is the first, or the one at which the last run ended.
		if err := chunks.Outline(ctx, p.stream, p.next, p.add); err != nil {
			return err
		}
		from := p.next
		// Until an entry is found, it is unknown how many retention has removed.
		if p.found > 0 {
			if err := p.skipRun(ctx, chunks, end); err != nil {
				return err
			}
		}
		if p.next-from < shortest {
			break
		}
	}
	return nil
}

// skipRun finds the end of the offsets that all hold restored entries, from next on. It looks
// where the file should end, as the broker uses an offset there, and then bisects.
func (p *placement) skipRun(ctx context.Context, chunks chunkReader, end int64) error {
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
