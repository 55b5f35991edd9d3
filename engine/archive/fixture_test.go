package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"terraform-provider-rabbitmqbackup/engine/broker/content"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	epoch = 1_800_000_000_000
	// patience bounds a wait for something that should happen at once.
	patience = time.Minute
)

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

func sameRecord(a, b Record) bool {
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
func messages(n int) []Record {
	records := make([]Record, n)
	for i := range records {
		records[i] = Record{
			Kind:       QueueRecord,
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
func noise(n int) []byte {
	data := make([]byte, n)
	must(rand.NewChaCha8([32]byte{byte(n)}).Read(data))
	return data
}

func appendAll(tb testing.TB, w *QueueWriter, records []Record) {
	tb.Helper()
	for i := range records {
		if err := w.Append(&records[i]); err != nil {
			tb.Fatal(err)
		}
	}
}

func writeQueue(tb testing.TB, d *Draft, name string, records []Record) Queue {
	tb.Helper()
	w := d.NewQueueWriter(tb.Context(), "/", name, QueueOptions{})
	defer w.Abort()
	appendAll(tb, w, records)
	segments, err := w.Close()
	noError(tb, err)
	return Queue{Vhost: "/", Name: name, QueueType: config.Classic, Segments: segments}
}

// writeBackup stores definitions and one queue, "orders".
func writeBackup(tb testing.TB, a *Archive, id string, options WriteOptions, records []Record, edits ...func(*Manifest)) *Backup {
	tb.Helper()
	d := a.NewDraft(id, options)
	m := &Manifest{
		SourceCluster: "rabbit@prod",
		Definitions:   must(d.PutDefinitions(tb.Context(), []byte(`{"users":["confidential"]}`))),
		Queues:        []Queue{writeQueue(tb, d, "orders", records)},
	}
	for _, edit := range edits {
		edit(m)
	}
	return must(d.Commit(tb.Context(), m))
}

func readSegments(ctx context.Context, b *Backup, segments []Segment) ([]Record, error) {
	var records []Record
	for _, segment := range segments {
		reader, err := b.OpenSegment(ctx, segment, "")
		for err == nil {
			var r *Record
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
func wantRecords(tb testing.TB, a *Archive, id string, want []Record) {
	tb.Helper()
	b, err := a.Open(tb.Context(), Ref{ID: id})
	noError(tb, err)
	noError(tb, b.Restorable(tb.Context()))
	got, err := readSegments(tb.Context(), b, b.Manifest.Queues[0].Segments)
	noError(tb, err)
	wantEqual(tb, "records", got, want)
}

func readKey(tb testing.TB, store storage.Store, key string) []byte {
	tb.Helper()
	return must(storage.ReadAll(tb.Context(), store, key, 1<<30))
}

func putKey(tb testing.TB, store storage.Store, key string, data []byte) {
	tb.Helper()
	noError(tb, storage.PutBytes(tb.Context(), store, key, data))
}

func keysUnder(tb testing.TB, store storage.Store, prefix string) []string {
	tb.Helper()
	var keys []string
	for object, err := range store.List(tb.Context(), prefix) {
		noError(tb, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func await[T any](tb testing.TB, c <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		tb.Fatal("timed out")
	}
	return value
}

// hooked runs before ahead of each request, and fails the request with its
// error. It lets describe edit what the store says of an object.
type hooked struct {
	storage.Store
	before   func(ctx context.Context, request, key string) error
	describe func(*storage.Object)
}

func (h hooked) hook(ctx context.Context, request, key string) error {
	if h.before == nil {
		return nil
	}
	return h.before(ctx, request, key)
}

func (h hooked) edit(object storage.Object) storage.Object {
	if h.describe != nil {
		h.describe(&object)
	}
	return object
}

func (h hooked) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	if err := h.hook(ctx, "create", key); err != nil {
		return err
	}
	return h.Store.Create(ctx, key, data, size)
}

func (h hooked) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	if err := h.hook(ctx, "put", key); err != nil {
		return err
	}
	return h.Store.Put(ctx, key, data, size)
}

func (h hooked) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := h.hook(ctx, "open", key); err != nil {
		return nil, err
	}
	return h.Store.Open(ctx, key)
}

func (h hooked) Delete(ctx context.Context, key string) error {
	if err := h.hook(ctx, "delete", key); err != nil {
		return err
	}
	return h.Store.Delete(ctx, key)
}

func (h hooked) Stat(ctx context.Context, key string) (storage.Object, error) {
	object, err := h.Store.Stat(ctx, key)
	return h.edit(object), err
}

func (h hooked) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for object, err := range h.Store.List(ctx, prefix) {
			if !yield(h.edit(object), err) {
				return
			}
		}
	}
}

// gated returns a store whose creates wait until open is closed.
func gated(store storage.Store, open <-chan struct{}) storage.Store {
	return hooked{Store: store, before: func(ctx context.Context, request, _ string) error {
		if request != "create" {
			return nil
		}
		select {
		case <-open:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
}
