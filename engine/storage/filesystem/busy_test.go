package filesystem

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestAFileIsReplacedOnceItsReaderHasClosedIt(t *testing.T) {
	busy := syscall.EBUSY
	if runtime.GOOS == "windows" {
		busy = 5 // ERROR_ACCESS_DENIED
	}
	for openFor, want := range map[time.Duration]string{5 * time.Second: "new", time.Hour: "old"} {
		synctest.Test(t, func(t *testing.T) {
			store := &Store{root: t.TempDir()}
			storagetest.Create(t, store, "b/manifest.json", []byte("old"))
			closed := time.Now().Add(openFor)
			err := store.write(t.Context(), "b/manifest.json", strings.NewReader("new"), 3, func(from, to string) error {
				if time.Now().Before(closed) {
					return &os.LinkError{Op: "rename", Old: from, New: to, Err: busy}
				}
				return os.Rename(from, to)
			})
			if gaveUp := errors.Is(err, busy) && strings.Contains(err.Error(), "Close any program"); gaveUp != (want == "old") {
				t.Errorf("with the file open for %v, got %v", openFor, err)
			}
			storagetest.WantContent(t, store, "b/manifest.json", []byte(want))
			if entries, err := os.ReadDir(store.root); err != nil || len(entries) != 1 {
				t.Errorf("the directory holds %v, %v", entries, err)
			}
		})
	}
}
