package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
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

func TestALastGoodCopyFromBeforeAChangeOfKeysNamesItsKey(t *testing.T) {
	t.Parallel()
	store := memory.New()
	oldKey, _ := at.NewKey()
	newKey, _ := at.NewKey()
	before, after := at.Must(archive.New(store, oldKey)), at.Must(archive.New(store, newKey))
	storeAs(t, at.Plain(store), "plain", 1, "p q r")
	storeAs(t, before, "old", 2, "p=unread q r")
	storeAs(t, after, "new", 3, "p=unread q=unread r")
	storeAs(t, after, "short", 4, "p=unread q=unread r=unread")
	needsOldKey := fmt.Sprintf(`is encrypted to other recipients, and needs a private key whose public key ends in one of [%q]`, oldKey.Recipients[0][46:])

	copies := LastGoodCopies(t.Context(), store, at.Must(after.Find(t.Context(), "short")).Manifest)
	kept := at.Must(Prune(t.Context(), after, KeepPolicy{Last: 1}, false)).Kept
	at.WantEqual(t, "copies and kept backups", []int{len(copies), len(kept)}, []int{3, 3})
	for i, want := range []string{"is not encrypted", needsOldKey} {
		at.WantError(t, errors.New(copies[i].Remark()), nil, "that backup "+want)
		at.WantError(t, errors.New(kept[2-i].Text), nil, "this backup "+want)
	}
	at.WantEqual(t, "a remark on equal keys", strings.Contains(copies[2].Remark()+kept[0].Text, "encrypted"), false)
}
