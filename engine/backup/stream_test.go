package backup_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	streammessage "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// entriesIn returns what a backup holds of a stream.
func (f *fixture) entriesIn(t *testing.T, m *manifest.Manifest, name string) (entries []streamtest.Entry) {
	t.Helper()
	f.eachRecord(t, m, name, func(record *message.Message) {
		entries = append(entries, streamtest.Entry{Offset: record.Offset, StoredAt: record.StoredAt, Bytes: bytes.Clone(record.Body)})
	})
	return entries
}

// wantEntries checks bytes, offsets and chunk times.
func (f *fixture) wantEntries(t *testing.T, m *manifest.Manifest, name string, want []streamtest.Entry) {
	t.Helper()
	if entry := entryOf(t, m, name); entry.Status != manifest.Captured || entry.Protocol != manifest.OverStream || entry.MessageCount != int64(len(want)) {
		t.Fatalf("%q is %s (%s) over %q with %d messages, want %d", name, entry.Status, entry.Reason, entry.Protocol, entry.MessageCount, len(want))
	}
	if diff := cmp.Diff(want, f.entriesIn(t, m, name), cmpopts.EquateEmpty(), cmp.Comparer(func(a, b streamtest.Entry) bool {
		return a.Offset == b.Offset && a.StoredAt == b.StoredAt && string(a.Bytes) == string(b.Bytes)
	})); diff != "" {
		t.Fatalf("%q (-stream +backup):\n%.2000s", name, diff)
	}
}

// wantShortStream checks that a stream is partial for the reason, with so many messages.
func wantShortStream(t *testing.T, m *manifest.Manifest, name string, code reason.Code, messages int64) {
	t.Helper()
	if entry := entryOf(t, m, name); m.Status != manifest.Partial || entry.ReasonCode != code || entry.MessageCount != messages {
		t.Errorf("%q is %s (%s: %s) with %d messages, want %s with %d", name, entry.Status, entry.ReasonCode, entry.Reason, entry.MessageCount, code, messages)
	}
}

// eachProtocol runs the test with streams read over the stream protocol, and over AMQP.
func eachProtocol(t *testing.T, test func(t *testing.T, f *fixture, streamProtocol bool)) {
	t.Helper()
	for name, streamProtocol := range map[string]bool{"stream protocol": true, "AMQP": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, testbed.Source(t))
			f.job.Backup.StreamEnabled = &streamProtocol
			test(t, f, streamProtocol)
		})
	}
}

// keepWriting appends numbered messages to a stream until the test ends.
func (f *fixture) keepWriting(t *testing.T, name string, first int) {
	t.Helper()
	ch, done := f.Channel(t), make(chan struct{})
	go func() {
		defer close(done)
		for ; t.Context().Err() == nil; first += 10 {
			_ = testbed.Publish(t.Context(), ch, "", name, 10, testbed.Numbered(first, 0)) // It fails only when the test ends.
		}
	}()
	t.Cleanup(func() { <-done })
}

func (f *fixture) deleteStream(t *testing.T, name string) {
	t.Helper()
	f.Broker.API(t, http.MethodDelete, testbed.Path("queues", f.Name, name), nil, nil)
}

func TestEveryKindOfStreamEndsWithItsExactCount(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		streamtest.New(t, f.VHost, "empty", nil)
		batch := streamtest.New(t, f.VHost, "last-chunk-of-100", nil)
		batch.Append(t, streamtest.Numbered(t, 0, 1, 0)...)
		batch.AppendBatch(t, official.Compression{}.None(), streamtest.Numbered(t, 1, 100, 0)...)
		tracked := streamtest.New(t, f.VHost, "ends-in-an-offset", nil)
		tracked.Append(t, streamtest.Numbered(t, 0, 5, 0)...)
		tracked.StoreOffset(t, "app", 3)
		odd := streamtest.New(t, f.VHost, "oddities", nil)
		odd.AppendOddities(t)
		f.Declare(t, "queue", testbed.Quorum, nil)
		f.Fill(t, "queue", 7)
		f.job.Backup.StreamConsumers = []string{"misspelt"}

		m := f.backUp(t)
		for _, s := range []streamtest.Stream{batch, tracked, odd} {
			f.wantEntries(t, m, s.Name, s.Read(t))
		}
		f.wantEntries(t, m, "empty", nil)
		f.wantCaptured(t, m, "queue", 7)
		if m.Status != manifest.Complete || m.TotalMessages != 101+5+30+7 {
			t.Errorf("the backup is %s with %d messages", m.Status, m.TotalMessages)
		}
		if diff := cmp.Diff(map[string]int64{"app": 3}, entryOf(t, m, tracked.Name).Stream.ConsumerOffsets); diff != "" {
			t.Error(diff)
		}
		wantWords(t, strings.Join(m.Warnings, "\n"), `no stored offset of "misspelt"`)
	})
}

func TestStoredOffsetsAndPublishingIDsAreKeptUnasked(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		s := streamtest.New(t, f.VHost, "events", map[string]any{"x-max-length-bytes": 60_000, "x-stream-max-segment-size-bytes": 10_000})
		// Retention removes the records of these two, which then live on in snapshots alone.
		s.AppendWith(t, official.NewProducerOptions().SetProducerName("orders"), streamtest.Numbered(t, 0, 1, 0)...)
		s.StoreOffset(t, "early", 5000)
		for s.Status(t).First < 2 {
			f.Publish(t, "", s.Name, 20, testbed.Numbered(0, 600))
		}
		s.StoreOffset(t, "late", 90)
		s.StoreOffset(t, "late", 95)
		f.Fill(t, streamtest.New(t, f.VHost, "plain", nil).Name, 3)
		f.loginAs(f.User(t, testbed.Permissions{Configure: "^$", Write: "^$", Read: ".*"}, "management"))

		m := f.backUp(t)
		details := entryOf(t, m, s.Name).Stream
		if diff := cmp.Diff(map[string]int64{"early": 5000, "late": 95}, details.ConsumerOffsets); diff != "" || m.Status != manifest.Complete {
			t.Errorf("the backup is %s: %s", m.Status, diff)
		}
		if _, found := details.PublishingIDs["orders"]; !found || len(details.PublishingIDs) != 1 {
			t.Errorf("publishing ids = %v", details.PublishingIDs)
		}
		wantWords(t, strings.Join(m.Notes, "\n"), `named publishers, such as "orders"`)
		if caveats := entryOf(t, m, "plain").Stream.Caveats(); len(caveats) > 0 {
			t.Errorf("a plain stream has caveats: %q", caveats)
		}
	})
}

func TestStreamThatIsStillWrittenEnds(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, f *fixture, streamProtocol bool) {
		s := streamtest.New(t, f.VHost, "live", nil)
		f.Fill(t, s.Name, 3000)
		f.keepWriting(t, s.Name, 3000)

		m := f.backUp(t)
		if m.TotalMessages < 3000 {
			t.Fatalf("the backup has %d messages", m.TotalMessages)
		}
		if streamProtocol {
			f.wantEntries(t, m, s.Name, s.Read(t)[:m.TotalMessages])
		} else {
			f.wantCaptured(t, m, s.Name, int(m.TotalMessages))
		}
	})
}

func TestDroppedStreamConnectionCostsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	s := streamtest.New(t, f.VHost, "events", nil)
	for first := 0; first < 400; first += 100 {
		s.Append(t, streamtest.Numbered(t, first, 100, 1000)...)
	}
	link := proxy.New(t, f.Broker.StreamPort)
	link.DropAfter(proxy.ToClient, 250_000)
	f.job.Source.StreamPort = link.Port()
	f.wantEntries(t, f.backUp(t), s.Name, s.Read(t))
	wantWords(t, f.log.String(), "trying again")
}

func TestStreamsOverTLS(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		s := streamtest.New(t, f.VHost, "events", nil)
		s.AppendOddities(t)
		f.job.Source.AMQPURL, f.job.Source.StreamPort = config.Secret(b.AMQPTLSURL(f.Name)), b.StreamTLSPort
		f.job.Source.TLS.CACert = b.Certs.CA
		f.wantEntries(t, f.backUp(t), s.Name, s.Read(t))
	})
}

func TestStreamsThatAreLeftOutOrLackSomething(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	entries := streamtest.Numbered(t, 0, 5, 0)
	streamtest.New(t, f.VHost, "shallow", nil).Append(t, entries[:4]...)
	streamtest.New(t, f.VHost, "forbidden", nil).Append(t, entries...)
	filter := official.NewProducerFilter(func(streammessage.StreamMessage) string { return "emea" })
	streamtest.New(t, f.VHost, "filtered", nil).AppendWith(t, official.NewProducerOptions().SetFilter(filter), entries...)
	f.loginAs(f.User(t, testbed.Permissions{Configure: ".*", Write: "^$", Read: "shallow|filtered"}, "management"))
	f.job.Source.Queues.MinMessages = 5

	if planned := f.plan(t).Queues; len(planned) != 2 {
		t.Errorf("the plan has %+v", planned)
	}
	m := f.backUp(t)
	wantUnread(t, m, "forbidden", "read permission")
	if len(m.Queues) != 2 || entryOf(t, m, "filtered").MessageCount != 5 {
		t.Errorf("queues = %+v", m.Queues)
	}
	wantWords(t, strings.Join(m.Notes, "\n"), `"filtered"`, "match-unfiltered")
}
