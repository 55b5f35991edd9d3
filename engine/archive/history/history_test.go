package history_test

import (
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/history"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func open(t *testing.T, backups *archive.Archive, req history.Request) *history.History {
	t.Helper()
	req.ID, req.Log = "live", slog.New(slog.DiscardHandler)
	h, err := history.Open(t.Context(), backups, req)
	at.NoError(t, err)
	t.Cleanup(h.Close)
	return h
}

func moment(millis int64) history.Request {
	return history.Request{AsOf: true, End: new(config.Instant(millis))}
}

func window(first, last int64) history.Request {
	return history.Request{Start: new(config.Instant(first)), End: new(config.Instant(last))}
}

// bodiesOf reads a composed queue.
func bodiesOf(t *testing.T, h *history.History, name string) (bodies []string) {
	t.Helper()
	queues := h.Backup.Manifest.Queues
	q := queues[slices.IndexFunc(queues, func(q manifest.Queue) bool { return q.Name == name })]
	for _, m := range at.Must(at.ReadSegments(t.Context(), h.Backup, q.Segments)) {
		bodies = append(bodies, string(m.Body))
	}
	at.WantEqual(t, "the count in the manifest", q.MessageCount, int64(len(bodies)))
	return bodies
}

func accountOf(h *history.History, name string) *timeline.Account {
	return h.Accounts[timeline.Name{Vhost: "/", Name: name}]
}

func wantShortfall(t *testing.T, account *timeline.Account, code reason.Code, words ...string) {
	t.Helper()
	if len(account.Shortfalls) == 0 {
		t.Fatalf("there is no shortfall, want %s", code)
	}
	at.WantError(t, account.Shortfalls[0], reason.Reason{Code: code}, words...)
}

func TestChoicesAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	bases := map[timeline.Basis]int{}
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 1))
		w := newWorld(t, memory.New(), random, map[string]float64{"parked": 0, "slow": 0.4, "quick": 0.95})
		w.run(3, 150)
		for range 6 {
			first := w.began + random.Int64N(w.now-w.began)
			last := first + random.Int64N(w.now-first)
			inWindow, atMoment := open(t, w.backups, window(first, last)), open(t, w.backups, moment(last))
			for name, q := range w.queues {
				if got, want := bodiesOf(t, inWindow, name), q.touching(first, last); !slices.Equal(got, want) {
					t.Fatalf("seed %d: the window of %s has %v, want %v", seed, name, got, want)
				}
				at.WantEqual(t, "the window's shortfalls", len(accountOf(inWindow, name).Shortfalls), 0)
				bases[accountOf(atMoment, name).Basis]++
				checkMoment(t, q, last, bodiesOf(t, atMoment, name), accountOf(atMoment, name))
			}
		}
	}
	if bases[timeline.FromEmpty] == 0 || bases[timeline.FromSnapshot] == 0 || bases[timeline.Unknown] == 0 {
		t.Errorf("the cases lack a basis: %v", bases)
	}
}

func checkMoment(t *testing.T, q *modelQueue, millis int64, got []string, account *timeline.Account) {
	t.Helper()
	if distinct := slices.Compact(slices.Sorted(slices.Values(got))); int64(len(got)-len(distinct)) > account.Uncertain {
		t.Fatalf("more than %d messages come twice in %v", account.Uncertain, got)
	}
	if account.Basis == timeline.Unknown {
		wantShortfall(t, account, reason.NeverWhole)
		return
	}
	if len(account.Shortfalls) > 0 {
		t.Fatalf("a whole journal has the shortfalls %v", account.Shortfalls)
	}
	held := q.heldAt(millis)
	for _, body := range held {
		if !slices.Contains(got, body) {
			t.Fatalf("%s is missing from the moment %d: %+v", body, millis, account)
		}
	}
	if q.consumeRate == 0 && account.Surplus > account.Uncertain {
		t.Fatalf("a parked queue has a surplus: %+v", account)
	}
	if q.consumeRate == 0 && (!slices.Equal(got[:len(held)], held) || int64(len(got)-len(held)) > account.Uncertain) {
		t.Fatalf("a parked queue gets %v with %d uncertain, want %v", got, account.Uncertain, held)
	}
}

func TestWhatTheJournalLacksIsNamed(t *testing.T) {
	t.Parallel()
	store := memory.New()
	w := newWorld(t, store, rand.New(rand.NewPCG(1, 1)), map[string]float64{"parked": 0})
	w.run(4, 50)
	second, third := w.cycles[1], w.cycles[2]
	late := manifest.Gap{Range: manifest.Range{First: third.CreatedAt + 1000, Last: third.CreatedAt + 2000}, Code: reason.DefaultExchange}
	at.RewriteManifest(t, store, "live.cycle-4", func(m *manifest.Manifest) { m.Journal.Queues[0].Gaps = []manifest.Gap{late} })
	account := func(req history.Request) *timeline.Account { return accountOf(open(t, w.backups, req), "parked") }

	wantShortfall(t, account(window(w.began, late.First)), reason.DefaultExchange, "default exchange", "whole up to "+timeline.Time(late.First-1))
	at.WantEqual(t, "shortfalls before the gap", len(account(window(w.began, late.First-1)).Shortfalls), 0)
	at.WantEqual(t, "shortfalls after the next snapshot", len(account(history.Request{AsOf: true}).Shortfalls), 0)
	wantShortfall(t, account(moment(late.Last)), reason.DefaultExchange)
	wantShortfall(t, account(moment(w.now+1)), reason.AfterJournal, "whole up to "+timeline.Time(w.now))
	wantShortfall(t, account(window(w.began-1, second.CreatedAt)), reason.BeforeJournal)
	at.WantEqual(t, "the status of a settled time", open(t, w.backups, moment(w.now)).Backup.Manifest.Status, manifest.Complete)
	at.WantEqual(t, "the status of a later time", open(t, w.backups, moment(w.now+1)).Backup.Manifest.Status, manifest.Running)

	at.NoError(t, store.Delete(t.Context(), "live.cycle-2/"+manifest.FileName))
	wantShortfall(t, account(window(w.began, third.CreatedAt)), reason.CycleMissing, "pruned")
	at.NoError(t, store.Delete(t.Context(), "live/"+manifest.FileName))
	wantShortfall(t, account(window(w.began, third.CreatedAt)), reason.BeforeJournal, "pruned")
	if got := bodiesOf(t, open(t, w.backups, history.Request{AsOf: true}), "parked"); !slices.Equal(got, w.queues["parked"].heldAt(w.now)) {
		t.Errorf("without its first cycles the queue gets %v", got)
	}
}

func TestTheStoredEndGivesWhatLatestDoes(t *testing.T) {
	t.Parallel()
	store := memory.New()
	w := newWorld(t, store, rand.New(rand.NewPCG(1, 1)), map[string]float64{"parked": 0})
	w.run(1, 50)
	var summary *timeline.Summary
	at.RewriteManifest(t, store, "live", func(m *manifest.Manifest) {
		m.Journal.Queues[0].Covered.Last = m.Journal.Segments[len(m.Journal.Segments)-1].ArrivedAt.Last - 1700
		summary = timeline.SummaryOf(m)
	})
	at.WantEqual(t, "the lag of the coverage", summary.StoredUntil-summary.CoveredUntil, 1700)
	stored := open(t, w.backups, moment(summary.StoredUntil))
	at.WantEqual(t, "shortfalls", len(accountOf(stored, "parked").Shortfalls), 0)
	at.WantEqual(t, "the messages", bodiesOf(t, stored, "parked"), bodiesOf(t, open(t, w.backups, history.Request{AsOf: true}), "parked"))
}

func TestADamagedSegmentIsAGap(t *testing.T) {
	t.Parallel()
	store := memory.New()
	w := newWorld(t, store, rand.New(rand.NewPCG(7, 1)), map[string]float64{"parked": 0})
	w.run(1, 200)
	segments := w.cycles[0].Journal.Segments
	altered, missing := segments[len(segments)/2], segments[len(segments)/2+2]
	planned := open(t, w.backups, moment(w.now))
	whole := bodiesOf(t, open(t, w.backups, moment(w.now)), "parked")
	good := at.Must(storage.ReadAll(t.Context(), store, "live/"+altered.Key, altered.SizeBytes))
	at.NoError(t, storage.PutBytes(t.Context(), store, "live/"+altered.Key, at.Noise(len(good))))
	at.NoError(t, store.Delete(t.Context(), "live/"+missing.Key))
	at.WantError(t, planned.Load(t.Context()), archive.ErrDamaged, altered.Key)

	lost := slices.Concat(
		w.queues["parked"].touching(altered.ArrivedAt.First, altered.ArrivedAt.Last), w.queues["parked"].touching(missing.ArrivedAt.First, missing.ArrivedAt.Last))
	h := open(t, w.backups, moment(w.now))
	wantShortfall(t, accountOf(h, "parked"), reason.JournalDamaged, altered.Key, "good copy", "1 more gap", "whole up to "+timeline.Time(altered.ArrivedAt.First-1))
	at.WantEqual(t, "the status", h.Backup.Manifest.Status, manifest.Partial)
	at.WantEqual(t, "shortfalls before the damage", len(accountOf(open(t, w.backups, moment(altered.ArrivedAt.First-1)), "parked").Shortfalls), 0)

	// A repair must not change what has been counted.
	at.NoError(t, storage.PutBytes(t.Context(), store, "live/"+altered.Key, good))
	got := bodiesOf(t, h, "parked")
	for _, body := range whole {
		if !slices.Contains(got, body) && !slices.Contains(lost, body) {
			t.Errorf("%s is missing, and arrived outside the gaps", body)
		}
	}
	at.WantEqual(t, "that messages are missing", len(got) < len(whole), true)
}

func TestAPinGivesTheSameMessagesFromALongerJournal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, memory.New(), rand.New(rand.NewPCG(2, 1)), map[string]float64{"parked": 0, "quick": 0.9})
	w.run(2, 50)
	earlier := open(t, w.backups, history.Request{AsOf: true})
	w.run(1, 50)
	if open(t, w.backups, history.Request{AsOf: true}).Backup.Checksum == earlier.Backup.Checksum {
		t.Fatal("the journal did not grow")
	}
	pinned := open(t, w.backups, history.Request{AsOf: true, Pin: &earlier.Pin})
	at.WantEqual(t, "the checksum", pinned.Backup.Checksum, earlier.Backup.Checksum)
	at.WantEqual(t, "the messages", strings.Join(bodiesOf(t, pinned, "parked"), " "), strings.Join(bodiesOf(t, earlier, "parked"), " "))
}

func TestAnUnselectedJournalIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, memory.New(), rand.New(rand.NewPCG(2, 1)), map[string]float64{"a": 0, "b": 0})
	w.run(1, 20)
	h := open(t, w.backups, history.Request{AsOf: true, Queues: config.Selection{ExcludeInVhost: []string{"//b"}}})
	at.WantEqual(t, "the unselected queues", h.Unselected, map[timeline.Name]bool{{Vhost: "/", Name: "b"}: true})
}

func TestFarTooManyMessagesNeedAStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, memory.New(), rand.New(rand.NewPCG(3, 1)), map[string]float64{"parked": 0, "busy": 1})
	w.queues["busy"].keeps = 10
	w.run(1, 4000)
	h := open(t, w.backups, moment(w.now))
	excess := accountOf(h, "busy").Excess
	if excess == nil || excess.FIFO == 0 || accountOf(h, "parked").Excess != nil {
		t.Fatalf("the busy queue's excess is %v, and the parked queue's %v", excess, accountOf(h, "parked").Excess)
	}

	req := moment(w.now)
	req.Start = new(config.Instant(excess.FIFO))
	h = open(t, w.backups, req)
	got, held := bodiesOf(t, h, "busy"), w.queues["busy"].heldAt(w.now)
	if account := accountOf(h, "busy"); account.Excess != nil || len(got) > 100 || !slices.Equal(got[len(got)-len(held):], held) {
		t.Errorf("from the suggested time the queue gets %v, want it to end in %v: %+v", got, held, account)
	}
	// The same start must not cut the queue that nobody consumed.
	at.WantEqual(t, "the parked messages", len(bodiesOf(t, h, "parked")), len(w.queues["parked"].heldAt(w.now)))
	at.WantEqual(t, "that the start was not used", accountOf(h, "parked").StartTooLate, true)
}

func TestMessagesThatLeftAQueueThatWasNeverSeenEmptyAreASurplus(t *testing.T) {
	t.Parallel()
	w := newWorld(t, memory.New(), rand.New(rand.NewPCG(3, 1)), map[string]float64{"busy": 1})
	w.queues["busy"].keeps = 10
	w.run(1, 600)
	h := open(t, w.backups, moment(w.now))
	extra := int64(len(bodiesOf(t, h, "busy")) - len(w.queues["busy"].heldAt(w.now)))
	if surplus := accountOf(h, "busy").Surplus; extra < 200 || surplus > extra || surplus < extra*9/10 {
		t.Errorf("the surplus is %d, and the queue gets %d more than it held", surplus, extra)
	}
	account, req := accountOf(h, "busy"), moment(w.now)
	at.WantEqual(t, "the figures' sum", account.Depth.Messages+account.Unshown+account.Surplus, int64(len(bodiesOf(t, h, "busy"))))

	req.Start = new(config.Instant(account.LatestStart + 1))
	late := accountOf(open(t, w.backups, req), "busy")
	at.WantEqual(t, "that a later start is not used", late.StartTooLate, true)
	at.WantEqual(t, "the latest start beside a later one", late.LatestStart, account.LatestStart)

	req.Start = new(config.Instant(account.LatestStart))
	h = open(t, w.backups, req)
	at.WantEqual(t, "the basis from the latest start", accountOf(h, "busy").Basis, timeline.FromStart)
	checkMoment(t, w.queues["busy"], w.now, bodiesOf(t, h, "busy"), accountOf(h, "busy"))
}

func TestEqualMessagesAroundASnapshotAreNeverLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, memory.New(), rand.New(rand.NewPCG(4, 1)), map[string]float64{"parked": 0})
	w.queues["parked"].body = "ping"
	w.run(2, 300)
	h := open(t, w.backups, moment(w.now))
	if extra := len(bodiesOf(t, h, "parked")) - len(w.queues["parked"].heldAt(w.now)); extra < 0 || int64(extra) > accountOf(h, "parked").Uncertain {
		t.Errorf("the queue gets %d more than it held, and %d are uncertain", extra, accountOf(h, "parked").Uncertain)
	}
}

func TestAMomentOfStreamsAndOtherQueues(t *testing.T) {
	t.Parallel()
	w := newWorld(t, memory.New(), rand.New(rand.NewPCG(5, 1)), map[string]float64{"parked": 0})
	w.more = func(d *archive.Draft) []manifest.Queue {
		var entries []message.Message
		for i := range int64(200) {
			entries = append(entries, message.Message{Kind: message.FromStream, Offset: i, StoredAt: w.began + i*step, Body: at.Noise(20)})
		}
		stream, other := at.WriteQueue(t, d, "events", entries), at.WriteQueue(t, d, "other", at.Messages(5))
		stream.QueueType, stream.Protocol, other.ReadAt = config.Stream, manifest.OverStream, &manifest.Range{First: w.began, Last: w.began}
		return []manifest.Queue{stream, other}
	}
	w.run(1, 200)
	h := open(t, w.backups, moment(w.began+149*step))
	at.WantEqual(t, "the stream's entries", len(bodiesOf(t, h, "events")), 150)
	at.WantEqual(t, "the stream's shortfalls", len(accountOf(h, "events").Shortfalls), 0)
	at.WantEqual(t, "the other queue's messages", len(bodiesOf(t, h, "other")), 5)
	wantShortfall(t, accountOf(h, "other"), reason.NotJournaled, "its snapshot")

	h = open(t, w.backups, window(w.began, w.now))
	wantShortfall(t, accountOf(h, "events"), reason.NotJournaled, "stored_at")
	wantShortfall(t, accountOf(h, "other"), reason.NotJournaled, "no messages")
}

// countingStore counts how often each journal segment is opened.
type countingStore struct {
	storage.Store

	opened chan string
}

func (s countingStore) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if strings.Contains(key, manifest.JournalFolder) {
		s.opened <- key
	}
	return s.Store.Open(ctx, key)
}

func TestAPassReadsEachSegmentOnceAndAPlanNeedsNoDisk(t *testing.T) {
	t.Parallel()
	store, rates := countingStore{memory.New(), make(chan string, 10_000)}, map[string]float64{}
	for name := range strings.SplitSeq("abcdefghijklmnopqrst", "") {
		rates[name] = 0.5
	}
	w := newWorld(t, store, rand.New(rand.NewPCG(6, 1)), rates)
	w.run(2, 60)
	req := window(w.now-20*step, w.now-10*step)
	req.SpoolDir = os.DevNull
	open(t, w.backups, req)
	close(store.opened)
	seen := map[string]bool{}
	for key := range store.opened {
		if seen[key] {
			t.Errorf("%s was read twice", key)
		}
		seen[key] = true
	}
	if stored := len(w.cycles[1].Journal.Segments); len(seen) == 0 || len(seen) > stored/2 {
		t.Errorf("%d segments were read, and the cycle has %d", len(seen), stored)
	}
}

func TestARestoreOfAWindowReadsEachSegmentOnce(t *testing.T) {
	t.Parallel()
	store := countingStore{memory.New(), make(chan string, 10_000)}
	w := newWorld(t, store, rand.New(rand.NewPCG(8, 1)), map[string]float64{"parked": 0})
	w.run(1, 60)
	req := window(w.began, w.now)
	req.WillLoad = true
	h := open(t, w.backups, req)
	at.WantEqual(t, "the messages", slices.Equal(bodiesOf(t, h, "parked"), w.queues["parked"].touching(w.began, w.now)), true)
	at.WantEqual(t, "the reads", len(store.opened), len(w.cycles[0].Journal.Segments))
	at.WantEqual(t, "the checksum of a plan", open(t, w.backups, window(w.began, w.now)).Backup.Checksum, h.Backup.Checksum)
}

func TestSplitSegmentsSurviveTheSpool(t *testing.T) {
	t.Parallel()
	const lists, each = 40, 16
	measured, kept := segment.NewMeasuringSplitter(lists), at.Must(segment.NewSplitter(lists, t.TempDir()))
	defer kept.Release()
	body := at.Noise(64 << 10)
	for i := range lists * each {
		for _, splitter := range []*segment.Splitter{measured, kept} {
			at.NoError(t, splitter.Append(i%lists, &message.Message{Kind: message.FromQueue, CapturedAt: int64(i), Body: body}))
		}
	}
	at.NoError(t, measured.Finish())
	at.NoError(t, kept.Finish())
	backup := at.CommitEmpty(t, at.Plain(memory.New()), "b", manifest.Manifest{})
	backup = backup.Compose(backup.Manifest, "", func(_ context.Context, s manifest.Segment) (*segment.Reader, error) { return kept.Open(s) })
	for list := range lists {
		at.WantEqual(t, "segments, once memory was full", len(measured.Segments(list)), 2)
		records := at.Must(at.ReadSegments(t.Context(), backup, measured.Segments(list)))
		at.WantEqual(t, "records", len(records), each)
		for i, m := range records {
			at.WantEqual(t, "a record", m.CapturedAt == int64(i*lists+list) && slices.Equal(m.Body, body), true)
		}
	}
}
