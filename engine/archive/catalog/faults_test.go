package catalog

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/backends"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/azurebed"
	"terraform-provider-rabbitmqbackup/tools/testbed/gcsbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// backend makes an empty store for each step of a test.
type backend struct {
	newStore func(t *testing.T) storage.Store
	// everyRequest is for fast stores. On the others only writes count as steps, because a read changes nothing.
	everyRequest bool
}

func (b backend) isStep(request string) bool {
	return b.everyRequest || request == "put" || request == "delete"
}

func eachBackend(t *testing.T, test func(*testing.T, backend)) {
	t.Helper()
	for name, settings := range map[string]func(t *testing.T) config.Storage{
		config.BackendFilesystem: func(t *testing.T) config.Storage { return config.Storage{Path: t.TempDir()} },
		config.BackendS3: func(t *testing.T) config.Storage {
			return config.Storage{
				Endpoint: testbed.MinIO(t).URL(), Bucket: s3bed.Bucket(t), PathStyle: true, Region: testbed.S3Region,
				AccessKey: testbed.S3AccessKey, SecretKey: testbed.S3SecretKey, AllowHTTP: true,
			}
		},
		config.BackendGCS: func(t *testing.T) config.Storage {
			server := gcsbed.New(t)
			return config.Storage{Endpoint: server.URL(), Bucket: server.Bucket, AllowHTTP: true}
		},
		config.BackendAzure: func(t *testing.T) config.Storage {
			return config.Storage{
				Endpoint: testbed.Azurite(t).URL(), ContainerName: azurebed.Container(t),
				AccountName: testbed.AzureAccount, AccountKey: testbed.AzureKey, AllowHTTP: true,
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, backend{everyRequest: name == config.BackendFilesystem, newStore: func(t *testing.T) storage.Store {
				place := settings(t)
				place.Backend = name
				return at.Must(backends.Open(t.Context(), place))
			}})
		})
	}
}

// killAt runs a prune of a [chain] whose requests all fail from the given step on, and then another prune.
func killAt(t *testing.T, b backend, a *archive.Archive, step int64) (reached bool) {
	t.Helper()
	var steps atomic.Int64
	_, _ = Prune(t.Context(), intercept(a.Store(), func(request, _ string) error {
		if b.isStep(request) {
			steps.Add(1)
		}
		if steps.Load() >= step {
			return errKilled
		}
		return nil
	}), keepLast, true)
	wantWhole(t, a)
	at.Must(Prune(t.Context(), a, keepLast, true))
	at.WantEqual(t, fmt.Sprint("catalog after step ", step), statuses(t, a), map[string]manifest.Status{"c": manifest.Complete})
	return steps.Load() >= step
}

func TestAPruneOfSharedSegmentsCanBeKilledAtEveryStep(t *testing.T) {
	t.Parallel()
	eachBackend(t, func(t *testing.T, b backend) {
		step := int64(1)
		for reached := true; reached; step++ {
			a := chain(t, b.newStore(t))
			reached = killAt(t, b, a, step)
			wantNoWaste(t, a)
		}
		at.WantEqual(t, "the prune has many steps", step > 10, true)
	})
}

// raceJobAt prunes a [chain] while "d" takes from "b" the segments in "a" and "b". At the given step
// the job runs as far as it can. If it is early, it has done all but commit before the prune begins.
func raceJobAt(t *testing.T, b backend, a *archive.Archive, step int64, early bool) (reached, committed bool) {
	t.Helper()
	var deleting atomic.Bool
	waiting, ended := make(chan struct{}), make(chan struct{})
	nowWaiting := sync.OnceFunc(func() { close(waiting) })
	jobs := intercept(a.Store(), func(request, key string) error {
		if request == "stat" && key == "b/"+manifest.FileName && deleting.Load() {
			nowWaiting()
		}
		return nil
	})
	job := nightJob{id: "d", base: "b", createdAt: 4}
	finish := func() error { return job.run(t.Context(), jobs) }
	if early {
		commit, release, err := job.begin(t.Context(), jobs)
		at.NoError(t, err)
		finish = func() error { defer release(); return commit() }
	}
	var jobErr error
	start := sync.OnceFunc(func() { go func() { jobErr = finish(); close(ended) }() })
	var steps atomic.Int64
	at.Must(Prune(t.Context(), intercept(a.Store(), func(request, key string) error {
		if b.isStep(request) && steps.Add(1) == step {
			start()
			select {
			case <-waiting:
			case <-ended:
			}
		}
		if request == "put" && strings.HasPrefix(key, ".in-use/b/delete-") {
			deleting.Store(true)
		}
		return nil
	}), keepLast, true))
	start()
	if <-ended; early || !errors.Is(jobErr, archive.ErrNotFound) {
		at.NoError(t, jobErr)
	}
	wantWhole(t, a)
	at.Must(Prune(t.Context(), a, keepLast, true))
	at.WantEqual(t, fmt.Sprint("backups after step ", step), len(statuses(t, a)), 1)
	return steps.Load() >= step, jobErr == nil
}

func TestAPruneCanRaceAJobThatTakesReferencesAtEveryStep(t *testing.T) {
	t.Parallel()
	eachBackend(t, func(t *testing.T, b backend) {
		outcomes := map[bool]int{}
		for _, early := range []bool{false, true} {
			for step, reached := int64(1), true; reached; step++ {
				a := chain(t, b.newStore(t))
				var committed bool
				reached, committed = raceJobAt(t, b, a, step, early)
				wantNoWaste(t, a)
				// Once a late job has lost, the base is gone, and each later step is the same to the job.
				if outcomes[committed]++; !committed && !b.everyRequest && outcomes[false] > 2 {
					break
				}
			}
		}
		at.WantEqual(t, "the job has both won and lost", len(outcomes), 2)
	})
}

// The chain is from before the bucket locked anything, and stands for backups whose locks have ended.
func TestSharedSegmentsInABucketWithObjectLock(t *testing.T) {
	t.Parallel()
	for _, step := range []int64{1, 3, 7, 10} {
		for _, killed := range []bool{true, false} {
			name := at.Must(s3bed.CreateBucket(t.Context(), testbed.MinIO(t), true))
			a := chain(t, openBucket(t, name))
			lockNewObjects(t, name)
			if killed {
				killAt(t, backend{}, a, step)
			} else {
				raceJobAt(t, backend{}, a, step, step == 3)
			}
			needed := wantWhole(t, a)
			for _, key := range storagetest.Keys(t, a.Store(), "") {
				if !needed[key] && !strings.HasPrefix(key, ".in-use/") && !strings.HasSuffix(key, manifest.DeletionMarker) {
					t.Errorf("step %d: %q is still stored", step, key)
				}
			}
		}
	}
}

// Each history mixes jobs that finish, die or keep running, ids that are used again, and deletions that are killed.
func TestNoHistoryLosesASegmentOrKeepsOneForever(t *testing.T) {
	t.Parallel()
	type event struct {
		Kind, ID, Base    string
		Trimmed, KilledAt int
	}
	ids := []string{"p", "q", "r", "s", "t"}
	drawEvent := rapid.Custom(func(r *rapid.T) event {
		return event{
			Kind: rapid.SampledFrom([]string{"backup", "backup", "backup", "dead job", "running", "prune", "delete", "destroy"}).Draw(r, "kind"),
			ID:   rapid.SampledFrom(ids).Draw(r, "id"), Base: rapid.SampledFrom(ids).Draw(r, "base"),
			Trimmed: rapid.IntRange(0, 2).Draw(r, "trimmed"), KilledAt: rapid.IntRange(1, 150).Draw(r, "killed at"),
		}
	})
	var shared int64
	rapid.Check(t, func(r *rapid.T) {
		events := rapid.SliceOfN(drawEvent, 10, 30).Draw(r, "events")
		synctest.Test(t, func(t *testing.T) {
			a := at.Plain(memory.New())
			for i, e := range events {
				time.Sleep(7 * time.Hour)
				var requests atomic.Int64
				killed := intercept(a.Store(), func(string, string) error {
					if requests.Add(1) >= int64(e.KilledAt) {
						return errKilled
					}
					return nil
				})
				job := nightJob{id: e.ID, trimmed: e.Trimmed}
				if statuses(t, a)[e.Base] == manifest.Complete {
					job.base = e.Base
				}
				stored, absent := a.Find(t.Context(), e.ID)
				switch {
				case e.Kind == "prune":
					_, _ = Prune(t.Context(), killed, KeepPolicy{Last: 1 + e.Trimmed}, true)
				case e.Kind == "delete":
					_, _ = Delete(t.Context(), killed, []string{e.ID}, true)
				case e.Kind == "destroy" && absent == nil:
					_, _ = Destroy(t.Context(), killed, e.ID, stored.Checksum)
				case e.Kind == "destroy", absent == nil:
				case statuses(t, a)[e.ID] == manifest.Unfinished: // A dead job's files would stay with the backup that resumed it.
				case e.Kind == "dead job":
					_, release, err := job.begin(t.Context(), a)
					release()
					at.NoError(t, err)
				default:
					if e.Kind == "running" {
						job.id, job.status = fmt.Sprint("running-", i), manifest.Running
					}
					at.NoError(t, job.run(t.Context(), a))
				}
				wantWhole(t, a)
			}
			time.Sleep(25 * time.Hour)
			shared += at.Must(Prune(t.Context(), a, keepLast, true)).SharedBytes
			wantNoWaste(t, a)
		})
	})
	at.WantEqual(t, "some history ended with shared segments", shared > 0, true)
}
