package archive

import (
	"os"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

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
	appendAll(t, w, []Record{{Kind: StreamRecord, Body: noise(3 * blockBytes)}})
	_, err := w.Close()
	wantError(t, err, syscall.ENOSPC, "no space left on device; set spool_dir")
	wantEqual(t, "keys", storagetest.Keys(t, store, ""), nil)
	wantSpoolEmpty(t, d)
}

func TestSegmentsAreWholeWhetherOrNotTheyPassThePageCache(t *testing.T) {
	t.Parallel()
	records := slices.Repeat([]Record{{Kind: StreamRecord, Body: noise(pieceBytes + 7)}}, 5)
	for name, waited := range map[string]time.Duration{"a fast disk": 0, "a slow one": time.Hour} {
		dir := t.TempDir()
		a := plainArchive(must(filesystem.New(dir)))
		d := a.NewDraft("b", WriteOptions{SpoolDir: dir, MaxBytes: 4 * pieceBytes})
		wantEqual(t, "direct at first", d.spool.direct.credit.Load() > 0, true)
		d.spool.direct.noteWait(waited)
		segments := writeQueue(t, d, "q", records).Segments
		wantSpoolEmpty(t, d)
		b := &Backup{ID: "b", Manifest: &Manifest{FormatVersion: FormatVersion}, archive: a}
		wantEqual(t, name+" has the records", reflect.DeepEqual(must(readSegments(t.Context(), b, segments)), records), true)
	}
	wantEqual(t, "direct to other storage", plainArchive(memory.New()).NewDraft("b", WriteOptions{}).spool.direct.credit.Load(), 0)
}
