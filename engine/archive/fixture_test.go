package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// epoch is when the first of [messages] was captured.
const epoch = 1_800_000_000_000

var compressions = []config.Compression{config.Zstd, config.LZ4, config.NoCompression}

// must is for steps that only set a test up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// wantError checks an error's class, unless that is nil, and its wording.
func wantError(tb testing.TB, err, class error, phrases ...string) {
	tb.Helper()
	if err == nil || class != nil && !errors.Is(err, class) {
		tb.Fatalf("got error %v, want one of class %v", err, class)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			tb.Errorf("error %q does not say %q", err, phrase)
		}
	}
}

func wantEqual[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmp.Comparer(sameRecord)); diff != "" {
		tb.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func sameRecord(a, b message.Message) bool {
	return a.Kind == b.Kind && a.CapturedAt == b.CapturedAt && a.Offset == b.Offset && a.StoredAt == b.StoredAt &&
		bytes.Equal(a.Body, b.Body) && bytes.Equal(a.Properties, b.Properties) &&
		bytes.Equal(a.Exchange, b.Exchange) && bytes.Equal(a.RoutingKey, b.RoutingKey)
}

func plainArchive(store storage.Store) *Archive { return must(New(store, config.Encryption{})) }

// newKey returns the settings of a backup job and of the restore that can read it.
func newKey() (public, private config.Encryption) {
	identity := must(age.GenerateX25519Identity()) //nolint:staticcheck // Most keys in use are of this kind.
	return config.Encryption{Recipients: []string{identity.Recipient().String()}},
		config.Encryption{Identity: config.Secret(identity.String())}
}

func properties(edit func(*content.Properties)) []byte {
	var p content.Properties
	edit(&p)
	return p.Append(nil)
}

// messages returns n numbered records, captured a millisecond apart.
func messages(n int) []message.Message {
	records := make([]message.Message, n)
	for i := range records {
		records[i] = message.Message{
			Kind:       message.FromQueue,
			CapturedAt: epoch + int64(i),
			Exchange:   []byte("orders"),
			RoutingKey: []byte("order.created"),
			Properties: properties(func(p *content.Properties) { p.SetText(content.MessageID, fmt.Appendf(nil, "id-%d", i)) }),
			Body:       fmt.Appendf(nil, "confidential order %d", i),
		}
	}
	return records
}

// noise returns n seeded bytes that do not compress.
func noise(n int) []byte { return storagetest.Bytes(byte(n), n) }

func appendAll(tb testing.TB, w *QueueWriter, records []message.Message) {
	tb.Helper()
	for i := range records {
		if err := w.Append(&records[i]); err != nil {
			tb.Fatal(err)
		}
	}
}

func writeQueue(tb testing.TB, d *Draft, name string, records []message.Message) Queue {
	tb.Helper()
	w := d.NewQueueWriter(tb.Context(), "/", name, QueueOptions{})
	defer w.Abort()
	appendAll(tb, w, records)
	segments, err := w.Close()
	noError(tb, err)
	return Queue{Vhost: "/", Name: name, QueueType: config.Classic, Segments: segments}
}

// writeBackup stores definitions and one queue, "orders".
func writeBackup(tb testing.TB, a *Archive, id string, options WriteOptions, records []message.Message, edits ...func(*Manifest)) *Backup {
	tb.Helper()
	d := a.NewDraft(id, options)
	m := &Manifest{
		Status:        Complete,
		SourceCluster: "rabbit@prod",
		Definitions:   must(d.PutDefinitions(tb.Context(), []byte(`{"users":["confidential"]}`))),
		Queues:        []Queue{writeQueue(tb, d, "orders", records)},
	}
	for _, edit := range edits {
		edit(m)
	}
	return must(d.Commit(tb.Context(), m))
}

func readSegments(ctx context.Context, b *Backup, segments []Segment) ([]message.Message, error) {
	var records []message.Message
	for _, segment := range segments {
		reader, err := b.OpenSegment(ctx, segment, "")
		for err == nil {
			var r *message.Message
			if r, err = reader.Next(); err != nil {
				_ = reader.Close()
				break
			}
			kept := *r
			for _, field := range []*[]byte{&kept.Body, &kept.Exchange, &kept.RoutingKey, &kept.Properties} {
				*field = bytes.Clone(*field)
			}
			records = append(records, kept)
		}
		if !errors.Is(err, io.EOF) {
			return records, err
		}
	}
	return records, nil
}

// wantRecords opens a backup afresh and compares its first queue.
func wantRecords(tb testing.TB, a *Archive, id string, want []message.Message) {
	tb.Helper()
	b, err := a.Open(tb.Context(), Ref{ID: id})
	noError(tb, err)
	noError(tb, b.Restorable())
	got, err := readSegments(tb.Context(), b, b.Manifest.Queues[0].Segments)
	noError(tb, err)
	wantEqual(tb, "records", got, want)
}

func await[T any](tb testing.TB, c <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-c:
	case <-time.After(testbed.Patience):
		tb.Fatal("timed out")
	}
	return value
}

func commitEmpty(tb testing.TB, a *Archive, id string, m Manifest) *Backup {
	tb.Helper()
	if m.Status == "" {
		m.Status = Complete
	}
	return must(a.NewDraft(id, WriteOptions{Compression: config.NoCompression}).Commit(tb.Context(), &m))
}
