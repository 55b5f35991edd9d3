package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// A modelBackup is what happened on one night. The oracle below reads only these,
// in the order in which they happened, and shares no code with a prune.
type modelBackup struct {
	ID, Cluster string
	HoursLater  int
	// Kind is finished, misdated, running or unfinished.
	Kind string
	// Queues maps "vhost/name" to complete, partial, unread, skipped, lost or absent.
	Queues      map[string]string
	UnreadVhost string
	Lack        reason.Code
	InUse       bool
}

var modelQueues = []string{"v/a", "v/b", "w/a"}

func drawBackup(t *rapid.T) modelBackup {
	pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	b := modelBackup{
		Cluster:     pick("cluster", "one", "one", "one", "two"),
		HoursLater:  rapid.IntRange(1, 400).Draw(t, "hours"),
		Kind:        pick("kind", "finished", "finished", "finished", "finished", "finished", "misdated", "running", "unfinished"),
		UnreadVhost: pick("vhost", "", "", "", "v", "w"),
		Lack:        reason.Code(pick("lack", "", "", "", "", "unreconciled", "definitions_missing")),
		InUse:       pick("use", "", "", "", "", "", "restore") != "",
		Queues:      map[string]string{},
	}
	for _, queue := range modelQueues {
		if b.Queues[queue] = pick(queue, "complete", "unread", "complete", "partial", "complete", "absent", "skipped", "lost"); queue[:1] == b.UnreadVhost {
			b.Queues[queue] = "absent"
		}
	}
	return b
}

func (b modelBackup) store(t *testing.T, a *archive.Archive) {
	time.Sleep(time.Duration(b.HoursLater) * time.Hour)
	put := func(key string) manifest.Object {
		at.NoError(t, storage.PutBytes(t.Context(), a.Store(), b.ID+"/"+key, []byte("x")))
		return manifest.Object{Key: key, SizeBytes: 1, Checksum: manifest.Checksum([]byte("x"))}
	}
	m := &manifest.Manifest{Status: manifest.Complete, SourceCluster: b.Cluster, Definitions: new(put("definitions/definitions.json.zst"))}
	var lost []string
	for queue, state := range b.Queues {
		q := manifest.Queue{Vhost: queue[:1], Name: queue[2:], Status: manifest.QueueStatus(strings.Replace(state, "lost", "complete", 1))}
		if q.Status == manifest.Captured || q.Status == manifest.Truncated {
			q.Segments = []manifest.Segment{{Object: put("queues/" + queue + "/segment-0001"), Sequence: 1, RecordCount: 1}}
		}
		if state == "lost" {
			lost = append(lost, q.Segments[0].Key)
		}
		if state != "absent" {
			m.Queues = append(m.Queues, q)
		}
	}
	if b.UnreadVhost != "" {
		m.UnreadVhosts = []manifest.UnreadVhost{{Name: b.UnreadVhost}}
	}
	if b.Lack != "" {
		m.Lacks = []reason.Reason{{Code: b.Lack}}
	}
	switch b.Kind {
	case "unfinished":
		return
	case "running":
		m.Status = manifest.Running
	case "misdated":
		m.CreatedAt = time.Now().AddDate(5, 0, 0).UnixMilli()
	}
	at.Must(a.NewDraft(b.ID, archive.WriteOptions{}).Commit(t.Context(), m))
	for _, key := range lost {
		at.NoError(t, a.Store().Delete(t.Context(), b.ID+"/"+key))
	}
}

// mustStay is the oracle: for each backup that no prune may take, why.
func mustStay(history []modelBackup) map[string]string {
	holders := map[string]string{}
	for _, b := range history {
		if b.Kind == "running" || b.Kind == "misdated" || b.InUse && b.Kind != "unfinished" {
			holders["backup "+b.ID] = b.ID
		}
		if b.Kind != "finished" {
			continue
		}
		holders["the newest of "+b.Cluster] = b.ID
		if b.Lack == "" {
			holders["the definitions of "+b.Cluster] = b.ID
		}
		for queue, state := range b.Queues {
			switch name := "queue " + queue + " of " + b.Cluster; {
			case b.Lack == "unreconciled", queue[:1] == b.UnreadVhost:
			case state == "complete":
				holders[name] = b.ID
			case state == "absent", state == "skipped":
				delete(holders, name)
			}
		}
	}
	why := map[string]string{}
	for what, id := range holders {
		why[id] = what
	}
	return why
}

// pruneTwice stores the history, and prunes it twice. A failure is part of a result.
func pruneTwice(t *testing.T, history []modelBackup, policy KeepPolicy) (first, second *Pruning, refused error) {
	synctest.Test(t, func(t *testing.T) {
		a := at.Plain(memory.New())
		for _, b := range history {
			b.store(t, a)
		}
		for _, b := range history {
			if b.InUse && b.Kind != "unfinished" {
				defer at.Must(at.Must(a.Find(t.Context(), b.ID)).MarkInUse(t.Context(), at.DiscardLog))()
			}
		}
		first, refused = Prune(t.Context(), a, policy, true)
		second, _ = Prune(t.Context(), a, policy, true)
	})
	return first, second, refused
}

func TestNoPolicyTakesTheLastWholeCopyOfAQueue(t *testing.T) {
	t.Parallel()
	seen := map[reason.Code]int{}
	rapid.Check(t, func(r *rapid.T) {
		count := rapid.IntRange(0, 2)
		policy := KeepPolicy{Last: count.Draw(r, "last"), Daily: count.Draw(r, "daily"), Weekly: count.Draw(r, "weekly"), Monthly: count.Draw(r, "monthly")}
		if policy.Validate() != nil {
			policy.Last = 1
		}
		history := rapid.SliceOfN(rapid.Custom(drawBackup), 6, 30).Draw(r, "history")
		for i := range history {
			history[i].ID = fmt.Sprint("b", i)
		}
		first, second, refused := pruneTwice(t, history, policy)

		for id, what := range mustStay(history) {
			if !slices.ContainsFunc(second.Entries, func(e Entry) bool { return e.ID == id }) {
				r.Fatalf("%s is gone, and with it %s", id, what)
			}
		}
		if len(second.Deleted) > 0 {
			r.Fatalf("a second prune took %v", second.Deleted)
		}
		// Keeping everything must not pass: the rules keep at most two backups a period in each of two series.
		most := 4*(policy.Last+policy.Daily+policy.Weekly+policy.Monthly) + len(first.Kept)
		if refused == nil && len(second.Entries) > most {
			r.Fatalf("%d backups are left, and only %d are explained", len(second.Entries), most)
		}
		for _, kept := range first.Kept {
			seen[kept.Code]++
		}
		seen["deleted"] += len(first.Deleted)
	})
	for _, code := range []reason.Code{"deleted", reason.LastCopy, reason.InUse, reason.Misdated, reason.Running, reason.Unfinished} {
		if seen[code] == 0 && !t.Failed() {
			t.Errorf("no catalog had a backup that was %s", code)
		}
	}
}
