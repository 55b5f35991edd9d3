// Package archivetest has what the tests of the archive and its packages share.
package archivetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"filippo.io/age"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// Epoch is when the first of [Messages] was captured.
const Epoch = 1_800_000_000_000

// Compressions are all the formats.
var Compressions = []config.Compression{config.Zstd, config.LZ4, config.NoCompression}

// Must is for steps that only set a test up.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// NoError stops the test on an error.
func NoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// WantError checks an error's class, unless that is nil, and its wording.
func WantError(tb testing.TB, err, class error, phrases ...string) {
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

// WantEqual stops the test on a difference. Empty and nil are equal.
func WantEqual[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), gocmp.Comparer(SameRecord)); diff != "" {
		tb.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// SameRecord compares all the stored fields.
func SameRecord(a, b message.Message) bool {
	return a.Kind == b.Kind && a.CapturedAt == b.CapturedAt && a.Offset == b.Offset && a.StoredAt == b.StoredAt &&
		bytes.Equal(a.Body, b.Body) && bytes.Equal(a.Properties, b.Properties) &&
		bytes.Equal(a.Exchange, b.Exchange) && bytes.Equal(a.RoutingKey, b.RoutingKey)
}

// Plain returns the archive in store, without keys.
func Plain(store storage.Store) *archive.Archive {
	return Must(archive.New(store, config.Encryption{}))
}

// NewKey returns the settings of a backup job and of the restore that can read it.
func NewKey() (public, private config.Encryption) {
	identity := Must(age.GenerateX25519Identity()) //nolint:staticcheck // Most keys in use are of this kind.
	return config.Encryption{Recipients: []string{identity.Recipient().String()}},
		config.Encryption{Identity: config.Secret(identity.String())}
}

// Properties returns encoded properties.
func Properties(edit func(*content.Properties)) []byte {
	var p content.Properties
	edit(&p)
	return p.Append(nil)
}

// Messages returns n numbered records, captured a millisecond apart.
func Messages(n int) []message.Message {
	records := make([]message.Message, n)
	for i := range records {
		records[i] = message.Message{
			Kind:       message.FromQueue,
			CapturedAt: Epoch + int64(i),
			Exchange:   []byte("orders"),
			RoutingKey: []byte("order.created"),
			Properties: Properties(func(p *content.Properties) { p.SetText(content.MessageID, fmt.Appendf(nil, "id-%d", i)) }),
			Body:       fmt.Appendf(nil, "confidential order %d", i),
		}
	}
	return records
}

// Noise returns n seeded bytes that do not compress.
func Noise(n int) []byte { return storagetest.Bytes(byte(n), n) }

// AppendAll appends every record.
func AppendAll(tb testing.TB, w *segment.Writer, records []message.Message) {
	tb.Helper()
	for i := range records {
		if err := w.Append(&records[i]); err != nil {
			tb.Fatal(err)
		}
	}
}

// WriteQueue stores the segments of a queue in vhost "/".
func WriteQueue(tb testing.TB, d *archive.Draft, name string, records []message.Message) manifest.Queue {
	tb.Helper()
	w := d.NewQueueWriter(tb.Context(), "/", name, segment.WriterOptions{})
	defer w.Abort()
	AppendAll(tb, w, records)
	segments, err := w.Close()
	NoError(tb, err)
	return manifest.Queue{Vhost: "/", Name: name, QueueType: config.Classic, Segments: segments}
}

// WriteBackup stores definitions and one queue, "orders".
func WriteBackup(tb testing.TB, a *archive.Archive, id string, options archive.WriteOptions, records []message.Message, edits ...func(*manifest.Manifest)) *archive.Backup {
	tb.Helper()
	d := a.NewDraft(id, options)
	m := &manifest.Manifest{
		Status:        manifest.Complete,
		SourceCluster: "rabbit@prod",
		Definitions:   Must(d.PutDefinitions(tb.Context(), []byte(`{"users":["confidential"]}`))),
		Queues:        []manifest.Queue{WriteQueue(tb, d, "orders", records)},
	}
	for _, edit := range edits {
		edit(m)
	}
	return Must(d.Commit(tb.Context(), m))
}

// ReadSegments returns copies of the records, up to any error.
func ReadSegments(ctx context.Context, b *archive.Backup, segments []manifest.Segment) ([]message.Message, error) {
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

// WantRecords opens a backup afresh and compares its first queue.
func WantRecords(tb testing.TB, a *archive.Archive, id string, want []message.Message) {
	tb.Helper()
	b, err := a.Open(tb.Context(), archive.Ref{ID: id})
	NoError(tb, err)
	NoError(tb, b.Restorable())
	got, err := ReadSegments(tb.Context(), b, b.Manifest.Queues[0].Segments)
	NoError(tb, err)
	WantEqual(tb, "records", got, want)
}

// CommitEmpty commits m, as complete unless it has a status.
func CommitEmpty(tb testing.TB, a *archive.Archive, id string, m manifest.Manifest) *archive.Backup {
	tb.Helper()
	if m.Status == "" {
		m.Status = manifest.Complete
	}
	return Must(a.NewDraft(id, archive.WriteOptions{Compression: config.NoCompression}).Commit(tb.Context(), &m))
}

// DiscardLog logs nothing.
var DiscardLog = slog.New(slog.DiscardHandler)

// AllocatedBy counts the whole process, so its callers must not be parallel.
func AllocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
