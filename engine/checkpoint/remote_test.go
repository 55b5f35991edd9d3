package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// faultyStore counts uploads, and fails them and deletions on request.
type faultyStore struct {
	storage.Store
	putErr, deleteErr error
	puts              atomic.Int64
}

func (s *faultyStore) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	s.puts.Add(1)
	if err := errors.Join(s.putErr, ctx.Err()); err != nil {
		return err
	}
	return s.Store.Put(ctx, key, data, size)
}

func (s *faultyStore) Delete(ctx context.Context, key string) error {
	if s.deleteErr != nil {
		return s.deleteErr
	}
	return s.Store.Delete(ctx, key)
}

// machine returns the options of a machine with a disk of its own.
func machine(t *testing.T, remote storage.Store) checkpoint.Options {
	t.Helper()
	return checkpoint.Options{Path: newPath(t), Remote: remote, RemoteKey: "state/offsets.db", SyncInterval: time.Minute}
}

func saveAndClose(t *testing.T, job string, opts checkpoint.Options, n int) {
	t.Helper()
	c := open(t, job, opts)
	must(t, errors.Join(c.Save(t.Context(), "n", n), c.Close(t.Context())))
}

func wantResume(t *testing.T, job string, opts checkpoint.Options, n int) {
	t.Helper()
	c := open(t, job, opts)
	wantSaved(t, c, "n", n)
	must(t, c.Close(t.Context()))
}

func TestTheNewerCopyWins(t *testing.T) {
	remote := memory.New()
	here, there := machine(t, remote), machine(t, remote)
	saveAndClose(t, "job", here, 1)
	saveAndClose(t, "another job", here, 100)
	wantResume(t, "job", here, 1)
	wantResume(t, "job", there, 1)

	saveAndClose(t, "job", there, 2)
	wantResume(t, "job", here, 2)

	saveAndClose(t, "job", checkpoint.Options{Path: here.Path}, 3)
	wantResume(t, "job", here, 3)
	wantResume(t, "job", there, 3)
	wantResume(t, "another job", there, 100)
}

func TestASlowClockStillSupersedes(t *testing.T) {
	remote := memory.New()
	here, there := machine(t, remote), machine(t, remote)
	saveAndClose(t, "job", here, 1)
	synctest.Test(t, func(t *testing.T) { saveAndClose(t, "job", there, 2) }) // It is the year 2000 in there.
	wantResume(t, "job", here, 2)
}

func TestChangesSyncWithinTheIntervalAndAfterAnInterrupt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := &faultyStore{Store: memory.New()}
		opts := machine(t, remote)
		plan := checkpoint.Options{Remote: remote, RemoteKey: opts.RemoteKey, ReadOnly: true}
		c := open(t, "job", opts)
		must(t, c.Save(t.Context(), "n", 1))
		time.Sleep(opts.SyncInterval)
		synctest.Wait()
		wantResume(t, "job", plan, 1)

		time.Sleep(10 * opts.SyncInterval)
		if puts := remote.puts.Load(); puts != 1 {
			t.Errorf("one change took %d uploads", puts)
		}

		interrupted, cancel := context.WithCancel(t.Context())
		cancel()
		must(t, errors.Join(c.Save(interrupted, "n", 2), c.Close(interrupted)))
		wantResume(t, "job", plan, 2)
	})
}

func TestForgetReachesOtherMachines(t *testing.T) {
	for objectsLeft, deleteErr := range []error{nil, storage.ErrLocked} {
		remote := &faultyStore{Store: memory.New(), deleteErr: deleteErr}
		here, there := machine(t, remote), machine(t, remote)
		saveAndClose(t, "job", here, 1)
		c := open(t, "job", there)
		must(t, errors.Join(c.Forget(t.Context()), c.Close(t.Context())))

		wantResume(t, "job", there, 0)
		wantResume(t, "job", here, 0)
		if keys := storagetest.Keys(t, remote, ""); len(keys) != objectsLeft {
			t.Errorf("with deletion failing by %v, storage holds %q", deleteErr, keys)
		}
	}
}

func TestUnwritableStorageIsToldApartAndKeepsLocalProgress(t *testing.T) {
	for _, tc := range []struct {
		putErr                           error
		optional, unwritable, closeFails bool
	}{
		{putErr: storage.ErrDenied, unwritable: true, closeFails: true},
		{putErr: storage.ErrDenied, optional: true, unwritable: true},
		{putErr: storage.ErrThrottled, optional: true, closeFails: true},
	} {
		remote := &faultyStore{Store: memory.New(), putErr: tc.putErr}
		opts := machine(t, remote)
		opts.RemoteOptional = tc.optional
		c := open(t, "job", opts)
		must(t, c.Save(t.Context(), "n", 1))
		if err := c.Sync(t.Context()); !errors.Is(err, tc.putErr) || errors.Is(err, checkpoint.ErrUnwritable) != tc.unwritable {
			t.Errorf("%+v: Sync returned %v", tc, err)
		}
		if err := c.Close(t.Context()); (err != nil) != tc.closeFails {
			t.Errorf("%+v: Close returned %v", tc, err)
		}
		remote.putErr = nil
		wantResume(t, "job", opts, 1)
	}
}

func TestAnUnreadableCopyIsRefused(t *testing.T) {
	remote := memory.New()
	saveAndClose(t, "job", machine(t, remote), 1)
	key := storagetest.Keys(t, remote, "state/")[0]
	for content, message := range map[string]string{
		`{"checkpoint_ver`: "damaged",
		`{"checkpoint_version":1,"job":"another","entries":{}}`: "damaged",
		`{"checkpoint_version":2,"entries":[]}`:                 "newer release",
	} {
		must(t, storage.PutBytes(t.Context(), remote, key, []byte(content)))
		_, err := checkpoint.Open(t.Context(), "job", machine(t, remote))
		if got := fmt.Sprint(err); !strings.Contains(got, message) || !strings.Contains(got, key) {
			t.Errorf("got %q, want the key and %q", got, message)
		}
	}
}
