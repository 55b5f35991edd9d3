package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

// maxGapsOfCode bounds a queue's gaps, so that a running manifest stays small.
const maxGapsOfCode = 32

var gapTexts = map[reason.Code]string{
	reason.DefaultExchange: "messages reached the queue through the default exchange, which the journal cannot see. " +
		"Publish to a named exchange that the queue is bound to",
	reason.UnknownAddress: "the vhost had an AMQP 1.0 client that may have sent to the queue by its name, which the journal cannot see. " +
		"Attach each sending link to an exchange's address, on RabbitMQ 4.1 or later. If no message was addressed to a queue, nothing is missing",
	reason.Bypassed: "the queue counted messages that came by a route which the journal did not have. " +
		"Look for an AMQP 1.0 publisher or a shovel that names the queue, or a binding that existed only for a moment",
	reason.Uncounted: "the broker's publish counters were off, reset or not yet settled, so messages through the default exchange cannot be ruled out. " +
		"If the queue's publishers use named exchanges only, nothing is missing",
	reason.Unbound: "the queue had a new binding, which the journal followed only later. " +
		"To avoid this, bind a queue some seconds before publishing to it",
	reason.CompanionMissing: "the queue's companion did not exist, or was deleted with its messages. " +
		"Keep the job running, and do not delete the queues named rabbitmq-backup.journal.*",
	reason.CompanionShared: "another consumer was taking messages from the queue's companion. Stop that consumer",
	reason.Overflow: "the job was away or behind until the queue's companion was full or nearly full, and a full companion drops its oldest messages. " +
		"Raise backup.journal.max_bytes, or bring the job and its storage back sooner",
	reason.Expired: "messages may have expired, or were dropped, before the job read them from the queue's companion. " +
		"Keep the job running, or give the messages a longer expiration",
	reason.Undeliverable: "the broker could not deliver a message over any protocol, so the messages in the queue's companion were discarded. " +
		"Look in the broker's log for the property that it could not convert",
}

// routineGaps arise in a journal that works as it should, and are no sign that a message is missing.
var routineGaps = []reason.Code{reason.Unbound, reason.Uncounted, reason.UnknownAddress, reason.Expired, reason.CycleMissing}

// FallsShort reports whether messages are known to be missing, or the journal was not recording the queue.
// A count alone cannot tell, because the broker's counters often show a loss and not its size.
func (g Gap) FallsShort() bool { return g.Messages > 0 || !slices.Contains(routineGaps, g.Code) }

// Text gives the gap's cause and remedy.
func (g Gap) Text() string {
	return cmp.Or(gapTexts[g.Code], "the journal could not see all that reached the queue. The backup's warnings give the cause and the remedy")
}

func (g Gap) String() string {
	at := func(millis int64) string { return time.UnixMilli(millis).UTC().Format("2006-01-02T15:04:05.000Z") }
	lacks := "may lack messages"
	if g.Messages > 0 {
		lacks = fmt.Sprintf("lacks at least %d of the messages", g.Messages)
	}
	return fmt.Sprintf("the journal %s from %s to %s (%s): %s", lacks, at(g.First), at(g.Last), g.Code, g.Text())
}

// WithGap returns a new, sorted list that has the gap too. Gaps of one code that touch become one.
func WithGap(gaps []Gap, added Gap) []Gap {
	var same, others []Gap
	for _, gap := range gaps {
		switch {
		case gap.Code != added.Code:
			others = append(others, gap)
		case gap.First <= added.Last+1 && added.First <= gap.Last+1:
			added = added.joined(gap)
		default:
			same = append(same, gap)
		}
	}
	byTime := func(a, b Gap) int { return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Code, b.Code)) }
	same = append(same, added)
	slices.SortFunc(same, byTime)
	if len(same) > maxGapsOfCode {
		nearest := 1
		for i := range same[1:] {
			if same[i+1].First-same[i].Last < same[nearest].First-same[nearest-1].Last {
				nearest = i + 1
			}
		}
		same = slices.Replace(same, nearest-1, nearest+1, same[nearest-1].joined(same[nearest]))
	}
	return slices.SortedFunc(slices.Values(append(others, same...)), byTime)
}

func (g Gap) joined(other Gap) Gap {
	g.Extend(other.First).Extend(other.Last)
	g.Messages += other.Messages
	return g
}

// GapRemarks has a line for each queue and cause, with the span from the first such gap to the last. A nil journal has none.
func (j *Journal) GapRemarks() (lines []string) {
	if j == nil {
		return nil
	}
	for _, q := range j.Queues {
		var spans []Gap
		for _, gap := range q.Gaps {
			if i := slices.IndexFunc(spans, func(span Gap) bool { return span.Code == gap.Code }); i >= 0 {
				spans[i] = spans[i].joined(gap)
			} else {
				spans = append(spans, gap)
			}
		}
		for _, span := range spans {
			lines = append(lines, AboutQueue(q.Vhost, q.Name, span.String()))
		}
	}
	return lines
}
