// Package streamtest fills streams as applications do, with the official
// client, and reads them back raw.
package streamtest

import (
	"bytes"
	"log/slog"
	"net/url"
	"runtime"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	codec "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed" //nolint:depguard // Only tests import this package.
)

// Settings returns the administrator's settings for the vhost.
func Settings(v *testbed.VHost) config.Broker {
	return config.Broker{
		AMQPURL: config.Secret(v.URL()), StreamPort: v.Broker.StreamPort,
		ManagementURL: v.Broker.ManagementURL(), ManagementUsername: testbed.Username, ManagementPassword: testbed.Password,
	}
}

// Client returns a client of the vhost in the settings' URL.
func Client(tb testing.TB, settings config.Broker) *stream.Client {
	tb.Helper()
	endpoint, err := amqp091.NewClient(settings)
	check(tb, err)
	return stream.NewClient(endpoint, endpoint.Vhost, slog.New(slog.DiscardHandler))
}

// Stream is a stream on a test broker.
type Stream struct {
	VHost *testbed.VHost
	Name  string
}

// New declares a stream; args may be nil.
func New(tb testing.TB, v *testbed.VHost, name string, args map[string]any) Stream {
	tb.Helper()
	v.Declare(tb, name, testbed.Stream, args)
	return Stream{v, name}
}

// Environment connects the official client to the vhost. The caller must close it.
func Environment(tb testing.TB, v *testbed.VHost) *official.Environment {
	tb.Helper()
	address := url.URL{
		Scheme: "rabbitmq-stream", User: url.UserPassword(testbed.Username, testbed.Password),
		Host: testbed.Addr(v.Broker.StreamPort), Path: "/" + url.QueryEscape(v.Name),
	}
	env, err := official.NewEnvironment(official.NewEnvironmentOptions().SetUri(address.String()).
		SetRPCTimeout(testbed.Patience).SetReadBuffer(4 << 20).SetWriteBuffer(4 << 20))
	check(tb, err)
	return env
}

type rawMessage struct {
	*codec.AMQP10

	entry []byte
}

func (m rawMessage) MarshalBinary() ([]byte, error) { return m.entry, nil }

// Append publishes entries in one frame, and waits for their confirms. Entries
// of different calls never share a chunk, nor a chunk time.
func (s Stream) Append(tb testing.TB, entries ...[]byte) {
	tb.Helper()
	s.AppendWith(tb, official.NewProducerOptions(), entries...)
}

// AppendBatch is like [Stream.Append], and packs the entries into one sub-batch.
func (s Stream) AppendBatch(tb testing.TB, compression official.Compression, entries ...[]byte) {
	tb.Helper()
	s.AppendWith(tb, official.NewProducerOptions().SetSubEntrySize(max(2, len(entries))).SetCompression(compression), entries...)
}

// AppendWith is like [Stream.Append], with the given producer.
func (s Stream) AppendWith(tb testing.TB, options *official.ProducerOptions, entries ...[]byte) {
	tb.Helper()
	env := Environment(tb, s.VHost)
	defer func() { check(tb, env.Close()) }()
	producer, err := env.NewProducer(s.Name, options.SetConfirmationTimeOut(testbed.Patience))
	check(tb, err)
	confirms := producer.NotifyPublishConfirmation()
	var messages []message.StreamMessage
	for _, entry := range entries {
		messages = append(messages, rawMessage{codec.NewMessage(nil), entry})
	}
	check(tb, producer.BatchSend(messages))
	for confirmed := 0; confirmed < len(entries); {
		statuses, open := <-confirms
		if !open {
			tb.Fatal("the producer was closed")
		}
		for _, status := range statuses {
			check(tb, status.GetError())
		}
		confirmed += len(statuses)
	}
	check(tb, producer.Close())
	// Chunk times are in milliseconds, so the clock must have moved on before the next chunk.
	for next := time.Now().UnixMilli() + 2; time.Now().UnixMilli() < next; {
		runtime.Gosched()
	}
}

// StoreOffset stores a consumer's offset, which takes up an offset itself.
func (s Stream) StoreOffset(tb testing.TB, consumer string, offset int64) {
	tb.Helper()
	check(tb, Client(tb, Settings(s.VHost)).StoreOffset(tb.Context(), s.Name, consumer, offset))
}

// Status returns the stream's bounds and the consumers' offsets.
func (s Stream) Status(tb testing.TB, consumers ...string) stream.Status {
	tb.Helper()
	status, err := Client(tb, Settings(s.VHost)).Status(tb.Context(), s.Name, consumers)
	check(tb, err)
	return status
}

// Entry is a message as a stream holds it.
type Entry struct {
	Offset, StoredAt int64
	Bytes            []byte
}

// Read returns all that the stream holds.
func (s Stream) Read(tb testing.TB) (entries []Entry) {
	tb.Helper()
	status := s.Status(tb)
	if status.Empty {
		return nil
	}
	check(tb, Client(tb, Settings(s.VHost)).Read(tb.Context(), s.Name, 0, status.LastChunk, func(chunk *stream.Chunk) error {
		return chunk.Each(func(offset int64, entry []byte) error {
			entries = append(entries, Entry{offset, chunk.StoredAt, bytes.Clone(entry)})
			return nil
		})
	}))
	return entries
}

// MustHold fails the test unless the stream holds exactly the given entries.
func (s Stream) MustHold(tb testing.TB, want [][]byte) {
	tb.Helper()
	got := s.Read(tb)
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i].Bytes, want[i]) {
			tb.Fatalf("entry %d of %q is %.80q, want %.80q", i, s.Name, got[i].Bytes, want[i])
		}
	}
	if len(got) != len(want) {
		tb.Fatalf("%q holds %d entries, want %d", s.Name, len(got), len(want))
	}
}

// Encode returns a message's entry.
func Encode(tb testing.TB, m *amqp.Message) []byte {
	tb.Helper()
	entry, err := m.MarshalBinary()
	check(tb, err)
	return entry
}

// Numbered returns count entries whose bodies are [testbed.Body] from first on.
func Numbered(tb testing.TB, first, count, size int) [][]byte {
	tb.Helper()
	entries := make([][]byte, count)
	for i := range entries {
		entries[i] = Encode(tb, amqp.NewMessage(testbed.Body(first+i, size)))
	}
	return entries
}

// AppendOddities publishes entries that no decoding and encoding would give
// back as they were, plainly and in a sub-batch of each compression.
func (s Stream) AppendOddities(tb testing.TB) (all [][]byte) {
	tb.Helper()
	entries := [][]byte{
		Encode(tb, &amqp.Message{Properties: &amqp.MessageProperties{MessageID: amqp.UUID{1, 2, 3}}, Data: [][]byte{[]byte("id")}}),
		Encode(tb, &amqp.Message{Annotations: amqp.Annotations{"x-a": int8(1), "other": amqp.UUID{4}}, Data: [][]byte{{1}, {2}}}),
		Encode(tb, &amqp.Message{Value: map[string]any{"a": []any{1.5, nil}}, Footer: amqp.Annotations{"x-sum": uint64(7)}}),
		[]byte("\xff\x00 not AMQP at all"),
		{},
	}
	s.Append(tb, entries...)
	all = append(all, entries...)
	var c official.Compression
	for _, compression := range []official.Compression{c.None(), c.Gzip(), c.Snappy(), c.Lz4(), c.Zstd()} {
		s.AppendBatch(tb, compression, entries...)
		all = append(all, entries...)
	}
	return all
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
