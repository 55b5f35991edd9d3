package catalog

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestOnlyItsIDDeletesADrainedBackup(t *testing.T) {
	t.Parallel()
	ctx, a := t.Context(), at.Plain(memory.New())
	checksums := map[string]string{}
	for i, id := range []string{"drained-old", "night-1", "night-2", "drained-new", "killed"} {
		checksums[id] = at.WriteBackup(t, a, id, archive.WriteOptions{}, at.Messages(3), func(m *manifest.Manifest) {
			m.CreatedAt, m.Queues[0].Drained = time.Now().Add(time.Duration(i-9)*time.Minute).UnixMilli(), !strings.HasPrefix(id, "night")
			if id == "killed" {
				m.Status = manifest.Running
			}
		}).Checksum
	}

	latest := at.Must(Open(ctx, a, archive.Ref{ID: config.Latest}))
	if latest.ID != "drained-new" || !strings.Contains(latest.Caveat, `"killed"`) || !strings.Contains(latest.Caveat, "3 messages drained") {
		t.Errorf("the latest is %q, with the caveat %q", latest.ID, latest.Caveat)
	}
	status := at.Must(CheckStatus(ctx, a, nil, DefaultMaxAge))
	if len(status.Series) != 1 || status.Series[0].Newest.ID != "night-2" || !strings.Contains(strings.Join(status.Notes, "\n"), `"killed"`) {
		t.Errorf("the status is %+v", status)
	}
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"night-1"},
		map[string]reason.Code{"drained-old": reason.OnlyCopy, "drained-new": reason.OnlyCopy, "killed": reason.OnlyCopy})
	if _, err := Destroy(ctx, a, "drained-old", checksums["drained-old"]); !errors.Is(err, reason.Reason{Code: reason.OnlyCopy}) {
		t.Errorf("destroying it gave %v", err)
	}

	_, claim, err := a.Claim(ctx, "killed", time.Minute, slog.New(slog.DiscardHandler))
	at.NoError(t, err)
	if _, err := Delete(ctx, a, []string{"killed"}, true); !errors.Is(err, reason.Reason{Code: reason.Running}) {
		t.Errorf("deleting a drain whose job is alive gave %v", err)
	}
	claim.Release(ctx)
	at.Must(Delete(ctx, a, []string{"drained-old", "drained-new", "killed"}, true))
	if left := at.Must(List(ctx, a)); len(left) != 1 || left[0].ID != "night-2" {
		t.Errorf("%+v are left", left)
	}
}
