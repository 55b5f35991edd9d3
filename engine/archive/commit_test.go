package archive

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestCommitDerivesWhatTheSegmentsImply(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := plainArchive(store).NewDraft("b", WriteOptions{MaxBytes: 300})
	b := must(d.Commit(t.Context(), &Manifest{Status: Complete, Queues: []Queue{
		writeQueue(t, d, "z", messages(10)), writeQueue(t, d, "empty", nil), {Vhost: "/", Name: "exclusive", Status: Skipped},
	}}))
	m, stored := b.Manifest, readKey(t, store, "b/manifest.json")
	wantEqual(t, "checksum", b.Checksum, checksumOf(stored))
	wantEqual(t, "as stored", must(parseManifest(stored)), m)
	wantEqual(t, "summary", []any{m.Status, m.TotalMessages, m.TotalSegments, m.Queues[0].Name}, []any{Complete, int64(10), 3, "empty"})
	wantEqual(t, "times", []int64{*m.Queues[2].FirstMessageTimestamp, *m.Queues[2].LastMessageTimestamp}, []int64{epoch, epoch + 9})
	if !bytes.Contains(stored, []byte(`"segments": []`)) || bytes.Contains(stored, []byte("order.created")) {
		t.Errorf("the manifest is %s", stored)
	}

	for _, status := range []QueueStatus{Unread, Truncated} {
		d := plainArchive(store).NewDraft(string(status), WriteOptions{})
		b := must(d.Commit(t.Context(), &Manifest{Status: Complete, Queues: []Queue{{Name: "q", Status: status}}}))
		wantEqual(t, "status", b.Manifest.Status, Partial)
	}
}

func TestOnlyItsOwnJobReplacesARunningManifest(t *testing.T) {
	t.Parallel()
	a := plainArchive(memory.New())
	commit := func(status Status, job string, created int64) error {
		_, err := a.NewDraft("b", WriteOptions{}).Commit(t.Context(), &Manifest{Status: status, Fingerprint: job, CreatedAt: created})
		return err
	}
	noError(t, commit(Running, "mine", 1))
	noError(t, commit(Running, "mine", 2))
	wantError(t, commit(Complete, "other", 3), ErrFinished)
	noError(t, commit(Complete, "mine", 4))
	wantError(t, commit(Running, "mine", 5), ErrFinished, "choose another backup_id")
	wantEqual(t, "kept", must(a.Open(t.Context(), Ref{ID: "b"})).Manifest.CreatedAt, 4)
}

func TestRewritingARunningManifestNeitherReadsItAllNorUndoesAFinish(t *testing.T) {
	t.Parallel()
	store := &countingReads{Store: memory.New()}
	a := plainArchive(store)
	d, running := a.NewDraft("b", WriteOptions{}), &Manifest{Status: Running, Fingerprint: "mine", Queues: []Queue{{Name: "q", Reason: strings.Repeat("x", 1<<20)}}}
	for range 3 {
		must(d.Commit(t.Context(), running))
	}
	if store.bytes > 10_000 {
		t.Errorf("rewriting read %d bytes", store.bytes)
	}
	must(a.NewDraft("b", WriteOptions{}).Commit(t.Context(), &Manifest{Fingerprint: "mine"}))
	_, err := d.Commit(t.Context(), running)
	wantError(t, err, ErrFinished)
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
	_, err := plainArchive(retrying{memory.New()}).NewDraft("b", WriteOptions{}).Commit(t.Context(), &Manifest{})
	noError(t, err)
}

func TestCommitNeverNamesASegmentThatWasPrunedMeanwhile(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := plainArchive(store).NewDraft("b", WriteOptions{})
	queue := writeQueue(t, d, "q", messages(1))
	noError(t, store.Delete(t.Context(), "b/"+queue.Segments[0].Key))
	_, err := d.Commit(t.Context(), &Manifest{Queues: []Queue{queue}})
	wantError(t, err, nil, "is missing", "run the job again")
	wantEqual(t, "keys", storagetest.Keys(t, store, ""), nil)
}

func TestABackupThatNothingCalledCompleteIsPartial(t *testing.T) {
	t.Parallel()
	b := must(plainArchive(memory.New()).NewDraft("b", WriteOptions{}).Commit(t.Context(), &Manifest{}))
	if b.Manifest.Status != Partial {
		t.Errorf("the backup is %s", b.Manifest.Status)
	}
}
