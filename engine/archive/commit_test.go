package archive_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestCommitDerivesWhatTheSegmentsImply(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := at.Plain(store).NewDraft("b", archive.WriteOptions{MaxBytes: 300})
	b := at.Must(d.Commit(t.Context(), &manifest.Manifest{Status: manifest.Complete, Queues: []manifest.Queue{
		at.WriteQueue(t, d, "z", at.Messages(10)), at.WriteQueue(t, d, "empty", nil), {Vhost: "/", Name: "exclusive", Status: manifest.Skipped},
	}}))
	m, stored := b.Manifest, at.ReadKey(t, store, "b/manifest.json")
	at.WantEqual(t, "checksum", b.Checksum, manifest.Checksum(stored))
	at.WantEqual(t, "as stored", at.Must(manifest.Parse(stored)), m)
	at.WantEqual(t, "summary", []any{m.Status, m.TotalMessages, m.TotalSegments, m.Queues[0].Name}, []any{manifest.Complete, int64(10), 3, "empty"})
	at.WantEqual(t, "times", []int64{*m.Queues[2].FirstMessageTimestamp, *m.Queues[2].LastMessageTimestamp}, []int64{at.Epoch, at.Epoch + 9})
	if !bytes.Contains(stored, []byte(`"segments": []`)) || bytes.Contains(stored, []byte("order.created")) {
		t.Errorf("the manifest is %s", stored)
	}

	for _, status := range []manifest.QueueStatus{manifest.Unread, manifest.Truncated} {
		d := at.Plain(store).NewDraft(string(status), archive.WriteOptions{})
		b := at.Must(d.Commit(t.Context(), &manifest.Manifest{Status: manifest.Complete, Queues: []manifest.Queue{{Name: "q", Status: status}}}))
		at.WantEqual(t, "status", b.Manifest.Status, manifest.Partial)
	}
}

func TestOnlyItsOwnJobReplacesARunningManifest(t *testing.T) {
	t.Parallel()
	a := at.Plain(memory.New())
	commit := func(status manifest.Status, job string, created int64) error {
		_, err := a.NewDraft("b", archive.WriteOptions{}).Commit(t.Context(), &manifest.Manifest{Status: status, Fingerprint: job, CreatedAt: created})
		return err
	}
	at.NoError(t, commit(manifest.Running, "mine", 1))
	at.NoError(t, commit(manifest.Running, "mine", 2))
	at.WantError(t, commit(manifest.Complete, "other", 3), archive.ErrFinished)
	at.NoError(t, commit(manifest.Complete, "mine", 4))
	at.WantError(t, commit(manifest.Running, "mine", 5), archive.ErrFinished, "Choose another backup_id")
	at.WantEqual(t, "kept", at.Must(a.Open(t.Context(), archive.Ref{ID: "b"})).Manifest.CreatedAt, 4)
}

func TestRewritingARunningManifestNeitherReadsItAllNorUndoesAFinish(t *testing.T) {
	t.Parallel()
	store := &countingReads{Store: memory.New()}
	a := at.Plain(store)
	d, running := a.NewDraft("b", archive.WriteOptions{}), &manifest.Manifest{Status: manifest.Running, Fingerprint: "mine", Queues: []manifest.Queue{{Name: "q", Reason: strings.Repeat("x", 1<<20)}}}
	for range 3 {
		at.Must(d.Commit(t.Context(), running))
	}
	if store.bytes > 10_000 {
		t.Errorf("rewriting read %d bytes", store.bytes)
	}
	at.Must(a.NewDraft("b", archive.WriteOptions{}).Commit(t.Context(), &manifest.Manifest{Fingerprint: "mine"}))
	_, err := d.Commit(t.Context(), running)
	at.WantError(t, err, archive.ErrFinished)
}

// countingReads counts the bytes that are read from its objects.
type countingReads struct {
	storage.Store

	bytes int
}

func (c *countingReads) Write(p []byte) (int, error) {
	c.bytes += len(p)
	return len(p), nil
}

func (c *countingReads) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	body, err := c.Store.Open(ctx, key)
	return io.NopCloser(io.TeeReader(body, c)), err
}

// retrying repeats each create, as a client does that lost the first answer.
type retrying struct{ storage.Store }

func (r retrying) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	_ = r.Store.Create(ctx, key, data, size)
	return r.Store.Create(ctx, key, data, size)
}

func TestCommitRecognisesItsOwnManifest(t *testing.T) {
	t.Parallel()
	_, err := at.Plain(retrying{memory.New()}).NewDraft("b", archive.WriteOptions{}).Commit(t.Context(), &manifest.Manifest{})
	at.NoError(t, err)
}

func TestCommitNeverNamesASegmentThatWasPrunedMeanwhile(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := at.Plain(store).NewDraft("b", archive.WriteOptions{})
	queue := at.WriteQueue(t, d, "q", at.Messages(1))
	at.NoError(t, store.Delete(t.Context(), "b/"+queue.Segments[0].Key))
	_, err := d.Commit(t.Context(), &manifest.Manifest{Queues: []manifest.Queue{queue}})
	at.WantError(t, err, nil, "is missing", "Run the job again")
	at.WantEqual(t, "keys", storagetest.Keys(t, store, ""), nil)
}

func TestABackupThatNothingCalledCompleteIsPartial(t *testing.T) {
	t.Parallel()
	b := at.Must(at.Plain(memory.New()).NewDraft("b", archive.WriteOptions{}).Commit(t.Context(), &manifest.Manifest{}))
	if b.Manifest.Status != manifest.Partial {
		t.Errorf("the backup is %s", b.Manifest.Status)
	}
}
func TestHasReusesOnlySoundSegmentsOfTheSameRecipients(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := at.Plain(store).NewDraft("b", archive.WriteOptions{MaxBytes: 200})
	segments := at.WriteQueue(t, d, "q", at.Messages(10)).Segments
	at.WantEqual(t, "sound", at.Must(d.Has(t.Context(), segments)), true)

	public, _ := at.NewKey()
	at.WantEqual(t, "now encrypting", at.Must(at.Must(archive.New(store, public)).NewDraft("b", archive.WriteOptions{}).Has(t.Context(), segments)), false)

	denied := at.Hooked{Store: store, Before: func(context.Context, string, string) error { return storage.ErrDenied }}
	_, err := at.Plain(denied).NewDraft("b", archive.WriteOptions{}).Has(t.Context(), segments)
	at.WantError(t, err, storage.ErrDenied)

	at.FlipBit(t, store, "b/"+segments[1].Key, 9)
	at.WantEqual(t, "damaged", at.Must(d.Has(t.Context(), segments)), false)
	at.NoError(t, d.Discard(t.Context(), segments[1:2]))
	at.WantEqual(t, "missing", at.Must(d.Has(t.Context(), segments)), false)
}

func TestOddNamesStayApartOnDisk(t *testing.T) {
	t.Parallel()
	a := at.Plain(at.Must(filesystem.New(t.TempDir())))
	d, m := a.NewDraft("b", archive.WriteOptions{}), &manifest.Manifest{}
	long := strings.Repeat("界", 84)
	names := []string{".", "..", "../../x", "q", "Q", "NUL", "q.", long + "一", long + "二"}
	for _, name := range names {
		m.Queues = append(m.Queues, at.WriteQueue(t, d, name, []message.Message{{Kind: message.FromStream, Body: []byte(name)}}))
	}
	at.Must(d.Commit(t.Context(), m))

	b := at.Must(a.Open(t.Context(), archive.Ref{ID: "b"}))
	at.WantEqual(t, "queues", len(b.Manifest.Queues), len(names))
	for _, queue := range b.Manifest.Queues {
		at.WantEqual(t, "sequence", queue.Segments[0].Sequence, 1)
		at.WantEqual(t, "body", string(at.Must(at.ReadSegments(t.Context(), b, queue.Segments))[0].Body), queue.Name)
	}
}
