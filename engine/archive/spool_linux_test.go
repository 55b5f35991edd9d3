package archive

import (
	"os"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestAFullSpoolDiskGivesOneErrorWithItsRemedy(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := plainArchive(store).NewDraft("b", WriteOptions{})
	d.spool.openFiles, d.spool.appendable = 1, []*spoolFile{{file: must(os.OpenFile("/dev/full", os.O_RDWR, 0))}}

	w := d.NewQueueWriter(t.Context(), "/", "q", QueueOptions{})
	appendAll(t, w, []message.Message{{Kind: message.FromStream, Body: noise(3 * blockBytes)}})
	_, err := w.Close()
	wantError(t, err, syscall.ENOSPC, "no space left on device; set spool_dir")
	wantEqual(t, "keys", storagetest.Keys(t, store, ""), nil)
	wantSpoolEmpty(t, d)
}

func TestOnlyAWriterThatHoldsNothingWaitsForTheDisk(t *testing.T) {
	t.Parallel()
	records := slices.Repeat([]message.Message{{Kind: message.FromStream, Body: noise(pieceBytes + 7)}}, 5)
	for name, c := range map[string]struct{ throttled, kept, wantDirect bool }{
		"a stream":                  {throttled: true, kept: true, wantDirect: true},
		"a held queue":              {kept: true},
		"a stream that is uploaded": {throttled: true},
	} {
		dir, a := t.TempDir(), plainArchive(memory.New())
		if c.kept {
			a = plainArchive(must(filesystem.New(dir)))
		}
		d := a.NewDraft("b", WriteOptions{SpoolDir: dir, MaxBytes: 4 * pieceBytes})
		w := d.NewQueueWriter(t.Context(), "/", "q", QueueOptions{Throttle: c.throttled})
		appendAll(t, w, records)
		segments := must(w.Close())
		wantSpoolEmpty(t, d)

		b := &Backup{ID: "b", Manifest: &Manifest{FormatVersion: FormatVersion}, archive: a}
		wantEqual(t, name+" has its records", reflect.DeepEqual(must(readSegments(t.Context(), b, segments)), records), true)
		wantEqual(t, name+" tried direct writes", d.spool.direct.loss.Load() != 0 || d.spool.direct.ended.Load(), c.wantDirect)
	}
}
