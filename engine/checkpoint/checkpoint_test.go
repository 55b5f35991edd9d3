package checkpoint_test

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/checkpoint"
)

// counterVariable makes the test binary a job that counts until it is killed.
const counterVariable = "CHECKPOINT_TEST_COUNTER"

func TestMain(m *testing.M) {
	if path := os.Getenv(counterVariable); path != "" {
		fmt.Fprintln(os.Stderr, countForever(path))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func countForever(path string) error {
	ctx := context.Background()
	c, err := checkpoint.Open(ctx, "counter", checkpoint.Options{Path: path, Exclusive: true})
	for n := 1; err == nil; n++ {
		if err = c.Save(ctx, "n", n); err == nil {
			_, err = fmt.Fprintln(os.Stdout, n)
		}
	}
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPath(t *testing.T) string {
	t.Helper()
	return filepath.Join(t.TempDir(), "state dir", "odd #%25 name.db")
}

func open(t *testing.T, job string, opts checkpoint.Options) *checkpoint.Checkpoint {
	t.Helper()
	c, err := checkpoint.Open(t.Context(), job, opts)
	must(t, err)
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

// load returns the number under key, or 0.
func load(t *testing.T, c *checkpoint.Checkpoint, key string) (n int) {
	t.Helper()
	found, err := c.Load(key, &n)
	if err != nil || found != (n != 0) {
		t.Fatalf("Load(%q) = %d, %v, %v", key, n, found, err)
	}
	return n
}

func wantSaved(t *testing.T, c *checkpoint.Checkpoint, key string, want int) {
	t.Helper()
	if got := load(t, c, key); got != want {
		t.Errorf("%q is %d, want %d", key, got, want)
	}
}

func wantOneFile(t *testing.T, path string) {
	t.Helper()
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("the checkpoint's directory holds %v (%v), want one file", entries, err)
	}
}

func TestProgressOutlivesCloseAndIsKeptPerJob(t *testing.T) {
	opts := checkpoint.Options{Path: newPath(t), Exclusive: true}
	first, second := open(t, "first", opts), open(t, "second", opts)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, errors.Join(
		first.Save(t.Context(), "a", 1), first.Save(interrupted, "a", 2),
		first.Save(t.Context(), "b", 3), first.Delete(t.Context(), "b"),
		second.Save(t.Context(), "a", 4), second.Forget(t.Context()), second.Save(t.Context(), "c", 5),
		first.Close(interrupted), second.Close(t.Context()),
	))
	wantOneFile(t, opts.Path)

	first, second = open(t, "first", opts), open(t, "second", opts)
	wantSaved(t, first, "a", 2)
	wantSaved(t, first, "b", 0)
	wantSaved(t, second, "a", 0)
	wantSaved(t, second, "c", 5)
}

func TestFilesArePrivate(t *testing.T) {
	path := newPath(t)
	must(t, open(t, "job", checkpoint.Options{Path: path, Exclusive: true}).Save(t.Context(), "a", 1))
	entries, err := os.ReadDir(filepath.Dir(path))
	if len(entries) == 0 {
		t.Fatalf("the checkpoint has no files: %v", err)
	}
	for _, entry := range entries {
		info, err := entry.Info()
		must(t, err)
		if info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", entry.Name(), info.Mode())
		}
	}
}

func TestKilledJobKeepsEverySaveAndFreesItsLock(t *testing.T) {
	opts := checkpoint.Options{Path: newPath(t), Exclusive: true}
	counter := exec.CommandContext(t.Context(), os.Args[0])
	counter.Env, counter.Stderr = append(os.Environ(), counterVariable+"="+opts.Path), os.Stderr
	output, err := counter.StdoutPipe()
	must(t, err)
	must(t, counter.Start())

	reported := 0
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if reported++; reported != 200 {
			continue
		}
		if _, err := checkpoint.Open(t.Context(), "counter", opts); !errors.Is(err, checkpoint.ErrBusy) {
			t.Errorf("opening a running job: got %v, want ErrBusy", err)
		}
		must(t, counter.Process.Kill())
	}
	if err := counter.Wait(); err == nil || reported < 200 {
		t.Fatalf("the counter ended at %d with %v", reported, err)
	}

	for _, opts.ReadOnly = range []bool{true, false} {
		if got := load(t, open(t, "counter", opts), "n"); got != reported && got != reported+1 {
			t.Errorf("read-only %v: found %d after %d saves returned", opts.ReadOnly, got, reported)
		}
	}
}

func TestJobsAndQueuesShareANewFileConcurrently(t *testing.T) {
	const jobs, queues, saves = 4, 500, 3
	opts := checkpoint.Options{Path: newPath(t), Exclusive: true}
	var running errgroup.Group
	for job := range jobs {
		running.Go(func() error {
			c, err := checkpoint.Open(t.Context(), strconv.Itoa(job), opts)
			if err != nil {
				return err
			}
			var savers errgroup.Group
			for queue := range queues {
				savers.Go(func() (err error) {
					for n := 1; n <= saves && err == nil; n++ {
						err = c.Save(t.Context(), strconv.Itoa(queue), job+queue+n)
					}
					return err
				})
			}
			return errors.Join(savers.Wait(), c.Close(t.Context()))
		})
	}
	must(t, running.Wait())

	for job := range jobs {
		c := open(t, strconv.Itoa(job), opts)
		for queue := range queues {
			wantSaved(t, c, strconv.Itoa(queue), job+queue+saves)
		}
	}
}

func TestReadOnlyCreatesAndChangesNothing(t *testing.T) {
	path := newPath(t)
	reading := checkpoint.Options{Path: path, ReadOnly: true, Exclusive: true}
	wantSaved(t, open(t, "job", reading), "a", 0)
	if _, err := os.Stat(filepath.Dir(path)); err == nil {
		t.Error("reading created the directory")
	}

	writer := open(t, "job", checkpoint.Options{Path: path})
	must(t, errors.Join(writer.Save(t.Context(), "a", 1), writer.Close(t.Context())))
	reader := open(t, "job", reading)
	wantSaved(t, reader, "a", 1)
	wantOneFile(t, path)
	for _, err := range []error{reader.Save(t.Context(), "a", 2), reader.Delete(t.Context(), "a"), reader.Forget(t.Context())} {
		if !errors.Is(err, checkpoint.ErrReadOnly) {
			t.Errorf("got %v, want ErrReadOnly", err)
		}
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	database := func(statements string) string {
		path := filepath.Join(t.TempDir(), "offsets.db")
		db, err := sql.Open("sqlite", path)
		must(t, err)
		_, err = db.ExecContext(t.Context(), statements)
		must(t, errors.Join(err, db.Close()))
		return path
	}
	text := filepath.Join(t.TempDir(), "backup.yaml")
	must(t, os.WriteFile(text, []byte("mode: backup\n"), 0o600))

	for path, message := range map[string]string{
		text:                                 "not one of this tool's",
		database(`CREATE TABLE offsets (x)`): "not one of this tool's",
		database(`PRAGMA application_id = 0x524d5142; PRAGMA user_version = 2`): "newer release",
		t.TempDir(): "not a file",
	} {
		before, _ := os.ReadFile(path)
		for _, readOnly := range []bool{true, false} {
			_, err := checkpoint.Open(t.Context(), "job", checkpoint.Options{Path: path, ReadOnly: readOnly})
			if got := fmt.Sprint(err); !strings.Contains(got, message) || !strings.Contains(got, path) {
				t.Errorf("got %q, want the path and %q", got, message)
			}
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s was changed", path)
		}
	}
}

func TestDefaultPathIsInTheStateDirectory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_STATE_HOME", dir)
	got, err := checkpoint.DefaultPath("restores.db", t.TempDir())
	if want := filepath.Join(dir, "rabbitmq-backup", "restores.db"); got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestDefaultPathStaysInTheSpoolOnceItIsThere(t *testing.T) {
	spool := t.TempDir()
	t.Setenv("XDG_STATE_HOME", os.DevNull)
	first, err := checkpoint.DefaultPath("restores.db", spool)
	must(t, err)
	must(t, open(t, "job", checkpoint.Options{Path: first}).Save(t.Context(), "a", 1))

	t.Setenv("XDG_STATE_HOME", t.TempDir())
	second, err := checkpoint.DefaultPath("restores.db", spool)
	if want := filepath.Join(spool, "rabbitmq-backup", "restores.db"); first != want || second != want || err != nil {
		t.Errorf("got %q, then %q, %v; want %q", first, second, err, want)
	}
}
