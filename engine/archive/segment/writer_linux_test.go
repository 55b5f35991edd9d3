package segment_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// spoolFiles returns the process's open files in dir. They have no other names.
func spoolFiles(dir string) []string {
	return slices.DeleteFunc(at.Must(filepath.Glob("/proc/self/fd/*")), func(fd string) bool {
		target, _ := os.Readlink(fd)
		return !strings.HasPrefix(target, dir+"/")
	})
}

func TestTheSpoolHoldsNothingReadableAndAbortClosesItsFiles(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		public, _ := at.NewKey()
		dir := t.TempDir()
		d := at.Must(archive.New(gated(memory.New(), nil), public)).NewDraft("b", archive.WriteOptions{Compression: config.NoCompression, MaxBytes: 5 * segment.BlockBytes, SpoolDir: dir})
		w := d.NewQueueWriter(t.Context(), "/", "q", segment.WriterOptions{})
		at.AppendAll(t, w, slices.Repeat([]message.Message{{Kind: message.FromStream, Body: bytes.Repeat([]byte("confidential"), segment.BlockBytes/12)}}, 8))
		synctest.Wait()

		files := spoolFiles(dir)
		at.WantEqual(t, "files of the finished and the open segment", len(files), 2)
		for _, file := range files {
			if onDisk := at.Must(os.ReadFile(file)); len(onDisk) < segment.BlockBytes || bytes.Contains(onDisk, []byte("confidential")) {
				t.Errorf("a spool file has %d bytes, and starts %.64q", len(onDisk), onDisk)
			}
		}
		w.Abort()
		at.WantEqual(t, "files after Abort", spoolFiles(dir), nil)
	})
}
