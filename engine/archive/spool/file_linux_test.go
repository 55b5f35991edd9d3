package spool

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestAFullDiskGivesOneErrorWithItsRemedy(t *testing.T) {
	t.Parallel()
	s := New(t.TempDir(), nil)
	s.openFiles, s.appendable = 1, []*file{{File: must(os.OpenFile("/dev/full", os.O_RDWR, 0))}}
	b := s.NewLargeBuffer(false)
	defer b.Release()
	must(b.Write(make([]byte, chunkBytes)))
	if _, err := b.Finish(); !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "no space left on device. Set spool_dir") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAWriterThatHoldsNoMessagesWaitsForTheDisk(t *testing.T) {
	t.Parallel()
	data := storagetest.Bytes(1, 3*chunkBytes+7)
	for name, c := range map[string]struct{ mayWait, kept, wantDirect bool }{
		"a stream":                  {mayWait: true, kept: true, wantDirect: true},
		"a held queue":              {kept: true},
		"a stream that is uploaded": {mayWait: true},
	} {
		dir := t.TempDir()
		s := New(dir, memory.New())
		if c.kept {
			s = New(dir, must(filesystem.New(dir)))
		}
		b := s.NewLargeBuffer(c.mayWait)
		must(b.Write(data))
		must(b.Finish())
		wantContent(t, b, data)
		b.Release()
		if tried := s.direct.loss.Load() != 0 || s.direct.disabled.Load(); tried != c.wantDirect {
			t.Errorf("%s tried direct writes: %v", name, tried)
		}
	}
}
