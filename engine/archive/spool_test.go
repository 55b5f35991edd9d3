package archive

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func wantSpoolEmpty(t *testing.T, d *Draft) {
	t.Helper()
	wantEqual(t, "open files, bytes in memory, blocks", []int{d.spool.openFiles, d.spool.inMemory, len(d.heldSlots) + len(d.throttledSlots)}, []int{0, 0, 0})
	wantEqual(t, "relays in use", len(d.relaySlots), 0)
}

func TestABacklogOfTinySegmentsNeedsFewFiles(t *testing.T) {
	t.Parallel()
	const count = 30_000
	open, dir := make(chan struct{}), t.TempDir()
	a := plainArchive(gated(memory.New(), open))
	d := a.NewDraft("b", WriteOptions{Compression: config.NoCompression, MaxBytes: 1, SpoolDir: dir})
	w := d.NewQueueWriter(t.Context(), "/", "q", QueueOptions{})
	records, body := messages(count), noise(1024)
	for i := range records {
		records[i].Body = body
	}
	appendAll(t, w, records)

	d.spool.mu.Lock()
	files, inMemory := d.spool.openFiles, d.spool.inMemory
	d.spool.mu.Unlock()
	if files < 1 || files > soleFiles+3 || inMemory > spoolMemoryBytes {
		t.Errorf("the spool has %d files, and %d bytes in memory", files, inMemory)
	}
	if runtime.GOOS != "windows" { // There a name lasts as long as its handle.
		wantEqual(t, "names in the spool directory", len(must(os.ReadDir(dir))), 0)
	}

	close(open)
	segments := must(w.Close())
	wantSpoolEmpty(t, d)
	b := &Backup{ID: "b", Manifest: &Manifest{FormatVersion: FormatVersion}, archive: a}
	wantEqual(t, "the last records", must(readSegments(t.Context(), b, segments[count-50:])), records[count-50:])
}

func TestTheSpoolHoldsNothingReadableWhenEncrypting(t *testing.T) {
	t.Parallel()
	public, _ := newKey()
	s := spooler{draft: must(New(memory.New(), public)).NewDraft("b", WriteOptions{Compression: config.NoCompression})}
	defer s.discard()
	for range 3 {
		must(s.add(&block{records: bytes.Repeat([]byte("confidential"), blockBytes/12)}))
	}
	noError(t, s.relay.await())

	onDisk := must(io.ReadAll(io.NewSectionReader(s.data.in.file, 0, 1<<30)))
	if len(onDisk) < blockBytes/2 || bytes.Contains(onDisk, []byte("confidential")) {
		t.Errorf("the spool file has %d bytes, and starts %q", len(onDisk), onDisk[:64])
	}
}

func TestAnUnusableSpoolNamesItsRemedy(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	noError(t, os.WriteFile(file, nil, privateFile))
	wantError(t, CheckSpool(file), nil, file, "spool_dir")
	noError(t, CheckSpool(filepath.Join(t.TempDir(), "not", "there", "yet")))

	d := plainArchive(memory.New()).NewDraft("b", WriteOptions{SpoolDir: file})
	w := d.NewQueueWriter(t.Context(), "/", "q", QueueOptions{})
	appendAll(t, w, []message.Message{{Kind: message.FromStream, Body: noise(blockBytes / 2)}})
	_, err := w.Close()
	wantError(t, err, nil, file, "spool_dir")
	wantSpoolEmpty(t, d)
}
