package history_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// step is the model's unit of time, in milliseconds.
const step = 200

// modelMessage is the truth about one message, with the range that the journal gives its arrival.
type modelMessage struct {
	body           string
	arrived, acked int64
	journaled      manifest.Range
}

type modelQueue struct {
	// consumeRate is the chance of an acknowledgement in each step. It picks any message, as retries and priorities do.
	consumeRate float64
	// keeps, if set, makes the consumer work in order and leave that many.
	keeps int
	// body, if set, is that of every message.
	body          string
	all, inBroker []*modelMessage
}

func (q *modelQueue) heldAt(millis int64) (bodies []string) {
	for _, m := range q.all {
		if m.arrived <= millis && millis < m.acked {
			bodies = append(bodies, m.body)
		}
	}
	return bodies
}

func (q *modelQueue) touching(first, last int64) (bodies []string) {
	for _, m := range q.all {
		if m.journaled.First <= last && first <= m.journaled.Last {
			bodies = append(bodies, m.body)
		}
	}
	return bodies
}

// world is a broker's queues, and an encrypted continuous backup that journals them.
type world struct {
	t          *testing.T
	random     *rand.Rand
	backups    *archive.Archive
	queues     map[string]*modelQueue
	began, now int64
	cycles     []*manifest.Manifest
	// more adds entries to each cycle.
	more func(*archive.Draft) []manifest.Queue
}

func newWorld(t *testing.T, store storage.Store, random *rand.Rand, consumeRates map[string]float64) *world {
	keys, private := at.NewKey()
	keys.Identity = private.Identity
	w := &world{t: t, random: random, backups: at.Must(archive.New(store, keys)), queues: map[string]*modelQueue{}, began: at.Epoch, now: at.Epoch}
	for _, name := range slices.Sorted(maps.Keys(consumeRates)) {
		w.queues[name] = &modelQueue{consumeRate: consumeRates[name]}
		for range 5 {
			w.arrive(name, w.now-step).journaled = manifest.Range{}
		}
	}
	return w
}

func (w *world) arrive(name string, millis int64) *modelMessage {
	q := w.queues[name]
	m := &modelMessage{body: cmp.Or(q.body, fmt.Sprint(name, len(q.all))), arrived: millis, acked: math.MaxInt64}
	q.all, q.inBroker = append(q.all, m), append(q.inBroker, m)
	return m
}

// run adds cycles, of which the last is left running.
func (w *world) run(cycles, steps int) {
	for i := range cycles {
		id := "live"
		if len(w.cycles) > 0 {
			id = catalog.NextCycle(w.cycles[len(w.cycles)-1].BackupID)
		}
		draft := w.backups.NewDraft(id, archive.WriteOptions{MaxBytes: int64(steps * len(w.queues) * 3), Compression: config.NoCompression})
		m := w.record(draft, steps)
		if i == cycles-1 {
			m.Status = manifest.Running
		}
		w.cycles = append(w.cycles, at.Must(draft.Commit(w.t.Context(), m)).Manifest)
	}
}

func (w *world) record(draft *archive.Draft, steps int) *manifest.Manifest {
	m := &manifest.Manifest{Status: manifest.Complete, CreatedAt: w.now, Journal: new(manifest.Journal)}
	// Each cycle numbers its queues anew.
	names := slices.Sorted(maps.Keys(w.queues))
	w.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	journal := draft.NewJournalWriter(w.t.Context(), segment.WriterOptions{})
	defer journal.Abort()
	readAt := 2 + w.random.IntN(8)
	for i := range steps {
		w.now += step
		for number, name := range names {
			for _, record := range w.advance(name) {
				record.Queue = uint32(number + 1)
				at.NoError(w.t, journal.Append(&record))
			}
			if i == readAt {
				m.Queues = append(m.Queues, w.snapshot(draft, name))
			}
		}
	}
	m.Journal.Segments = at.Must(journal.Close())
	for _, name := range names {
		m.Journal.Queues = append(m.Journal.Queues, manifest.JournaledQueue{
			Vhost: "/", Name: name, QueueType: config.Classic, Covered: manifest.Range{First: m.CreatedAt, Last: w.now},
		})
	}
	if w.more != nil {
		m.Queues = append(m.Queues, w.more(draft)...)
	}
	return m
}

// advance plays one step of a queue, and returns the journal's records of it.
func (w *world) advance(name string) (records []message.Message) {
	q := w.queues[name]
	if w.random.Float64() < 0.5 {
		m := w.arrive(name, w.now-w.random.Int64N(step))
		m.journaled = manifest.Range{First: w.now - step + 1, Last: w.now}
		records = append(records, asRecord(m, false))
	}
	if len(q.inBroker) > q.keeps && w.random.Float64() < q.consumeRate {
		i := 0
		if q.keeps == 0 {
			i = w.random.IntN(len(q.inBroker))
		}
		q.inBroker[i].acked = w.now
		q.inBroker = slices.Delete(q.inBroker, i, i+1)
	}
	if w.random.Float64() < 0.1 {
		held := int64(w.heldByConsumers(q))
		records = append(records, message.Message{
			Kind: message.Depth, Earliest: w.now - w.random.Int64N(3*step), CapturedAt: w.now, Ready: int64(len(q.inBroker)) - held, Unacknowledged: held,
		})
	}
	return records
}

func (w *world) heldByConsumers(q *modelQueue) int {
	if q.consumeRate == 0 || q.keeps > 0 {
		return 0
	}
	return min(len(q.inBroker), w.random.IntN(3))
}

func (w *world) snapshot(draft *archive.Draft, name string) manifest.Queue {
	q := w.queues[name]
	unseen := w.heldByConsumers(q)
	var records []message.Message
	for _, m := range q.inBroker[unseen:] {
		records = append(records, asRecord(m, true))
	}
	entry := at.WriteQueue(w.t, draft, name, records)
	entry.UnseenMessages, entry.ReadAt = int64(unseen), &manifest.Range{First: w.now - step, Last: w.now + step}
	return entry
}

// asRecord gives a snapshot's copy a delivery counter, as a quorum queue does.
func asRecord(m *modelMessage, counted bool) message.Message {
	return message.Message{
		Kind: message.FromQueue, Earliest: m.journaled.First, CapturedAt: m.journaled.Last, Body: []byte(m.body),
		Properties: at.Properties(func(p *content.Properties) {
			if counted {
				p.SetHeaders(append(append(content.Table{byte(len(content.DeliveryCountHeader))}, content.DeliveryCountHeader...), 'I', 0, 0, 0, 1))
			}
		}),
	}
}
