package catalog

import (
	"context"
	"fmt"
	"strings"
	"testing"

	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestTheLastGoodCopyIsTheNewestWholeOneWithItsFiles(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// The last backup is the one that falls short, and want has its queues with the ids of their good copies.
		backups []string
		want    string
	}{
		"nothing falls short":  {[]string{"q", "q"}, ""},
		"the newest whole one": {[]string{"q", "q", "q=partial", "q=unread"}, "q:1"},
		"none":                 {[]string{"q=partial", "q=unread"}, "q:"},
		"a lost segment":       {[]string{"q", "q=lost", "q=unread"}, "q:0"},
		"another queue's loss": {[]string{"q", "q p=lost", "q=unread"}, "q:1"},
		"an unconfirmed copy":  {[]string{"q", "q lacks=unreconciled", "q=unread"}, "q:0"},
		"gone for a night":     {[]string{"q", "", "q=skipped", "q=unread"}, "q:0"},
		"two queues":           {[]string{"p q", "p=unread q", "p=unread q=unread"}, "p:0 q:1"},
		"an unread vhost":      {[]string{"gone p q", "p=unread q", "vhost=/", "vhost=/"}, "p:0 q:1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := at.Plain(memory.New())
			for i, words := range c.backups {
				storeAs(t, a, fmt.Sprint(i), int64(i+1), words)
			}
			at.CommitEmpty(t, a, "other-series", manifest.Manifest{SourceCluster: "other", Queues: []manifest.Queue{{Vhost: "/", Name: "q"}}})
			var got []string
			for _, good := range LastGoodCopies(t.Context(), a.Store(), at.Must(a.Find(t.Context(), fmt.Sprint(len(c.backups)-1))).Manifest) {
				got = append(got, good.Name+":"+good.BackupID+good.SearchError)
			}
			at.WantEqual(t, "good copies", strings.Join(got, " "), c.want)
		})
	}
}

// unlistable is storage as a login sees it that may use only its own backup's folder.
type unlistable struct{ storage.Store }

func (unlistable) Folders(context.Context, string) ([]string, error) { return nil, storage.ErrDenied }

func TestALoginThatCannotListLeavesTheLastGoodCopyUnknown(t *testing.T) {
	t.Parallel()
	a := at.Plain(memory.New())
	storeAs(t, a, "whole", 1, "q")
	storeAs(t, a, "short", 2, "q=unread")
	copies := LastGoodCopies(t.Context(), unlistable{a.Store()}, at.Must(a.Find(t.Context(), "short")).Manifest)
	at.WantEqual(t, "lines", copies.Lines(),
		[]string{`"q" in vhost "/": the last good copy is unknown, because the search failed: list backups: access denied`})
}
