package catalog

import (
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// history is an archive whose backups were stored at chosen times.
type history struct {
	t        *testing.T
	backups  *archive.Archive
	storedAt map[string]time.Time
	labels   map[string]string
}

func hoursAgo(hours int) time.Time { return time.Now().Add(-time.Duration(hours) * time.Hour) }

func newHistory(t *testing.T) *history {
	h := &history{t: t, storedAt: map[string]time.Time{}}
	h.backups = at.Plain(at.Hooked{Store: memory.New(), Describe: func(o *storage.Object) {
		id, _, _ := strings.Cut(o.Key, "/")
		o.Modified = h.storedAt[id]
	}})
	return h
}

// add stores a backup from the words of storeAs.
func (h *history) add(id string, age int, words string, edits ...func(*manifest.Manifest)) {
	h.storedAt[id] = hoursAgo(age)
	storeAs(h.t, h.backups, id, h.storedAt[id].UnixMilli(), words)
	at.RewriteManifest(h.t, h.backups.Store(), id, func(m *manifest.Manifest) {
		m.CompletedAt = m.CreatedAt
		for _, edit := range edits {
			edit(m)
		}
	})
}

func (h *history) put(id string, age int, key string) {
	h.storedAt[id] = hoursAgo(age)
	at.PutKey(h.t, h.backups.Store(), id+"/"+key, []byte("{"))
}

// running is a continuous backup that began long ago, and stored its last message some hours ago.
func running(hours int) func(*manifest.Manifest) {
	return func(m *manifest.Manifest) {
		m.Status, m.CreatedAt, m.CompletedAt = manifest.Running, hoursAgo(500).UnixMilli(), 0
		m.Queues[0].QueueType, m.Queues[0].LastMessageTimestamp = config.Stream, new(hoursAgo(hours).UnixMilli())
	}
}

func dated(hours int) func(*manifest.Manifest) {
	return func(m *manifest.Manifest) { m.CreatedAt = hoursAgo(hours).UnixMilli() }
}

func TestStatusJudgesTheNewestBackupOfEachSeries(t *testing.T) {
	t.Parallel()
	acceptFirst := func(m *manifest.Manifest) { m.Queues[0].Accepted = true }
	relabel := func(m *manifest.Manifest) { m.Labels = map[string]string{"job": "new"} }
	for name, c := range map[string]struct {
		store func(*history)
		// newest has each series' newest backup, with the good copies that it names.
		newest, problems, note string
	}{
		"empty":             {func(*history) {}, "", "no_backup", ""},
		"recent":            {func(h *history) { h.add("a", 49, "q=unread"); h.add("b", 25, "q") }, "b", "", ""},
		"too old":           {func(h *history) { h.add("a", 27, "q") }, "a", "too_old", ""},
		"old, just copied":  {func(h *history) { h.add("a", 27, "q"); h.storedAt["a"] = time.Now() }, "a", "too_old", ""},
		"short":             {func(h *history) { h.add("a", 30, "q"); h.add("b", 1, "q=partial") }, "b q:a", "falls_short", ""},
		"accepted":          {func(h *history) { h.add("a", 30, "q"); h.add("b", 1, "q=unread", acceptFirst) }, "b q:a", "", ""},
		"one of two":        {func(h *history) { h.add("a", 1, "p=unread q=unread", acceptFirst) }, "a p: q:", "falls_short", ""},
		"an unread vhost":   {func(h *history) { h.add("a", 1, "p=unread vhost=v", acceptFirst) }, "a p:", "falls_short", ""},
		"no definitions":    {func(h *history) { h.add("a", 1, "p=unread lacks=definitions_missing", acceptFirst) }, "a p:", "falls_short", ""},
		"a lost file":       {func(h *history) { h.add("a", 30, "q"); h.add("b", 1, "q=lost") }, "b q:a", "damaged", ""},
		"wrong totals":      {func(h *history) { h.add("a", 1, "q", func(m *manifest.Manifest) { m.TotalMessages++ }) }, "a", "damaged", ""},
		"newer, unreadable": {func(h *history) { h.add("a", 2, "q"); h.put("b", 1, "manifest.json") }, "a", "unreadable", ""},
		"older, unreadable": {func(h *history) { h.add("a", 2, "q"); h.put("b", 3, "manifest.json") }, "a", "", ""},
		"only unreadable":   {func(h *history) { h.put("b", 3, "manifest.json") }, "", "no_backup unreadable", ""},
		"unfinished": {func(h *history) {
			h.add("a", 2, "q")
			h.add("b", 1, "q")
			at.NoError(h.t, h.backups.Store().Delete(h.t.Context(), "b/manifest.json"))
		}, "a", "", `"b" is unfinished`},
		"running":              {func(h *history) { h.add("a", 0, "q", running(1)) }, "a", "", ""},
		"running, but silent":  {func(h *history) { h.add("a", 0, "q", running(27)) }, "a", "too_old", ""},
		"running, with queues": {func(h *history) { h.add("a", 0, "p q", running(1)) }, "a", "", "only once"},
		"a long cycle":         {func(h *history) { h.add("a", 1, "q", dated(500)) }, "a", "", "only once"},
		"misdated":             {func(h *history) { h.add("a", 27, "q"); h.add("b", 1, "q", dated(-99)) }, "a", "too_old misdated", ""},
		"misdated earlier":     {func(h *history) { h.add("a", 9, "q", dated(-99)); h.add("b", 1, "q") }, "b", "", `"a" is dated`},
		"its date has passed":  {func(h *history) { h.add("a", 99, "q", dated(1)); h.add("b", 5, "q=unread") }, "b q:a", "falls_short", `"a" is dated`},
		"a retired series":     {func(h *history) { h.add("a", 99, "q"); h.add("b", 1, "q", relabel) }, "b a", "too_old", ""},
		"left out by a label": {func(h *history) {
			h.add("a", 99, "q")
			h.add("b", 1, "q", relabel)
			h.labels = map[string]string{"job": "new"}
		}, "b", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHistory(t)
			c.store(h)
			status, err := CheckStatus(t.Context(), h.backups, h.labels, DefaultMaxAge)
			at.NoError(t, err)
			var newest, problems []string
			for _, series := range status.Series {
				newest = append(newest, series.Newest.ID)
				for _, good := range series.LastGoodCopies {
					newest = append(newest, good.Name+":"+good.BackupID)
				}
			}
			for _, problem := range status.Problems {
				problems = append(problems, string(problem.Code))
			}
			at.WantEqual(t, "newest", strings.Join(newest, " "), c.newest)
			at.WantEqual(t, "problems", strings.Join(problems, " "), c.problems)
			at.WantEqual(t, "ok", status.OK, c.problems == "")
			if notes := strings.Join(status.Notes, "\n"); !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
				t.Errorf("the notes are %q, want %q", notes, c.note)
			}
		})
	}
}

func TestStatusFailsOnAPartialBackupThatNamesNoCause(t *testing.T) {
	t.Parallel()
	a := at.Plain(memory.New())
	at.CommitEmpty(t, a, "a", manifest.Manifest{Status: manifest.Partial})
	status := at.Must(CheckStatus(t.Context(), a, nil, DefaultMaxAge))
	at.WantEqual(t, "problems", len(status.Problems), 1)
	at.WantEqual(t, "code", status.Problems[0].Code, reason.FallsShort)
}
