package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

func TestAShortQueueAndAnUnreadVhostNameTheirLastGoodCopies(t *testing.T) {
	for _, allowed := range []bool{false, true} {
		f := newFixture(t)
		f.settings.AllowPartial, f.recorded.Status = allowed, manifest.Truncated
		f.manifest.UnreadVhosts = []manifest.UnreadVhost{{Name: "closed"}}
		f.storage.LastGoodCopies = manifest.LastGoodCopies{
			{Vhost: "closed", Name: orders.Name},
			{Vhost: orders.Vhost, Name: orders.Name, BackupID: "monday", CreatedAt: 1000, MessageCount: 7},
		}
		built := f.build()
		text := fmt.Sprint(built.Problems)
		if allowed {
			text = fmt.Sprint(built.Warnings)
		}
		for _, want := range []string{
			`whole; the last good copy is in backup "monday", taken 1970-01-01T00:00:01Z, with 7 messages`,
			`vhost "closed" ("orders" in vhost "closed": there is no good copy`,
		} {
			if !strings.Contains(text, want) {
				t.Errorf("with allow_partial %t, %q is not in:\n%s", allowed, want, text)
			}
		}
	}
}

func TestQueuesThatLackOnePermissionAreOneProblem(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"a", "b"} {
		f.addQueue(name, false).Conclude(manifest.Unread, reason.Denied.Because("no permissions on the vhost"))
	}
	problems := fmt.Sprint(f.build().Problems)
	wantParts(t, problems, `queues "a", "b" in vhost "shop"`, "exclude_in_vhost")
	if strings.Count(problems, "no permissions") != 1 {
		t.Errorf("the cause is not given once in %s", problems)
	}
}
