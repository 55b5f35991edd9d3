package spool

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// must is for steps that only set a test up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantContent(t *testing.T, b *Buffer, want []byte) {
	t.Helper()
	if got := must(io.ReadAll(b.Reader())); !bytes.Equal(got, want) {
		t.Fatalf("the buffer's %d bytes are not the %d that were written", len(got), len(want))
	}
}

func TestABacklogOfTinySegmentsNeedsFewFiles(t *testing.T) {
	t.Parallel()
	dir, data := t.TempDir(), storagetest.Bytes(1, 31_024)
	s, buffers := New(dir, nil), make([]*Buffer, 30_000)
	for i := range buffers {
		buffers[i] = s.NewBuffer()
		must(buffers[i].Write(data[i:][:1024]))
		must(buffers[i].Finish())
	}
	if s.openFiles < 1 || s.openFiles > unsharedFiles+3 || s.inMemory > maxMemoryBytes {
		t.Errorf("the spool has %d files, and %d bytes in memory", s.openFiles, s.inMemory)
	}
	// On Windows a name lasts as long as its handle.
	if names := must(os.ReadDir(dir)); runtime.GOOS != "windows" && len(names) > 0 {
		t.Errorf("the spool directory has %v", names)
	}
	for i, b := range buffers {
		wantContent(t, b, data[i:][:1024])
		b.Release()
	}
	if s.openFiles != 0 || s.inMemory != 0 {
		t.Errorf("%d files and %d bytes in memory were not released", s.openFiles, s.inMemory)
	}
}

func TestAnUnusableSpoolNamesItsRemedy(t *testing.T) {
	t.Parallel()
	file := must(os.Create(filepath.Join(t.TempDir(), "file")))
	defer file.Close()
	if err := Check(file.Name()); err == nil || !strings.Contains(err.Error(), file.Name()) || !strings.Contains(err.Error(), "spool_dir") {
		t.Errorf("got %v", err)
	}
	if err := Check(filepath.Join(t.TempDir(), "not", "there", "yet")); err != nil {
		t.Error(err)
	}
}
