package archive

import (
	"os"
	"syscall"
	"testing"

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
