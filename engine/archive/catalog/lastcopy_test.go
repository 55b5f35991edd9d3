package catalog

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// storeAs commits a backup from words such as "q=unread", which say what became
// of a queue in vhost "/", or what else the backup lacks.
func storeAs(tb testing.TB, a *archive.Archive, id string, createdAt int64, words string) {
	tb.Helper()
	d := a.NewDraft(id, archive.WriteOptions{Compression: config.NoCompression})
	m := &manifest.Manifest{Status: manifest.Complete, CreatedAt: createdAt, Definitions: at.Must(d.PutDefinitions(tb.Context(), []byte("{}")))}
	var lost []string
	for word := range strings.FieldsSeq(words) {
		switch name, state, _ := strings.Cut(word, "="); {
		case name == "vhost":
			m.UnreadVhosts = append(m.UnreadVhosts, manifest.UnreadVhost{Name: state})
		case name == "lacks":
			m.Lacks = append(m.Lacks, reason.Reason{Code: reason.Code(state)})
		case state == "accepted":
			m.Queues = append(m.Queues, manifest.Queue{Vhost: "/", Name: name, Status: manifest.Unread, Accepted: true})
		case state == "unread", state == "skipped":
			m.Queues = append(m.Queues, manifest.Queue{Vhost: "/", Name: name, Status: manifest.QueueStatus(state)})
		default:
			q := at.WriteQueue(tb, d, name, at.Messages(1))
			if state == "lost" {
				lost = append(lost, q.Segments[0].Key)
			} else {
				q.Status = manifest.QueueStatus(state)
			}
			m.Queues = append(m.Queues, q)
		}
	}
	at.Must(d.Commit(tb.Context(), m))
	for _, key := range lost {
		at.NoError(tb, a.Store().Delete(tb.Context(), id+"/"+key))
	}
}

func TestTheLastWholeCopyStaysWhileNewerBackupsFallShort(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		backups []string
		// kept has an x for each backup that stays, beside the newest.
		kept, names string
	}{
		"an unread queue":        {[]string{"q", "q", "q=unread", "q=unread"}, ".x.", `queue "q" in vhost "/"`},
		"a partial queue":        {[]string{"q", "q=partial", "q=partial"}, "x.", `"q"`},
		"a part that is newer":   {[]string{"q", "q=partial", "q=partial", "q=unread"}, "x.x", `"q"`},
		"an unread vhost":        {[]string{"q", "vhost=/", "vhost=/"}, "x.", `"q"`},
		"another unread vhost":   {[]string{"q", "vhost=other"}, ".", ""},
		"a lacking listing":      {[]string{"q", "lacks=unreconciled", "lacks=unreconciled"}, "x.", `"q"`},
		"an unconfirmed copy":    {[]string{"q", "q lacks=unreconciled"}, "x", `"q"`},
		"a lack of a later kind": {[]string{"q", "q lacks=new"}, "x", `"q"`},
		"lacking definitions":    {[]string{"q", "q", "q lacks=definitions_missing"}, ".x", "copy of the definitions."},
		"two queues":             {[]string{"p q", "p=unread q", "p=unread q=unread"}, "xx", `"q"`},
		"a lost segment":         {[]string{"q", "q=lost", "q=unread"}, "x.", `"q"`},
		"the newest's segment":   {[]string{"q", "q", "q=lost"}, ".x", `"q"`},
		"read again":             {[]string{"q", "q=unread", "q"}, "..", ""},
		"deleted":                {[]string{"q", "q=unread", "q=skipped"}, "..", ""},
		"gone, and then unread":  {[]string{"q", "", "vhost=/"}, "..", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := at.Plain(memory.New())
			for i, words := range c.backups {
				storeAs(t, a, fmt.Sprint(i), int64(i+1), words+" always=unread")
			}
			var deleted []string
			kept := map[string]reason.Code{}
			for i, mark := range c.kept {
				if id := fmt.Sprint(i); mark == 'x' {
					kept[id] = reason.LastCopy
					_, err := deleteIDs(t.Context(), a, []string{id})
					at.WantError(t, err, ErrProtected, "no newer backup has")
				} else {
					deleted = append(deleted, id)
				}
			}
			if result := wantPruning(t, a, KeepPolicy{Last: 1}, deleted, kept); len(kept) > 0 {
				at.WantError(t, errors.New(result.Kept[0].Text), nil, c.names)
			}
		})
	}
}
