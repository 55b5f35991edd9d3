package catalog

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestRetentionGoesOnWhenEveryNightHasAnAcceptedQueue(t *testing.T) {
	t.Parallel()
	a, day := at.Must(archive.New(memory.New(), config.Encryption{})), 24*time.Hour
	for night, words := range []string{"q dead", "q dead", "q dead=accepted", "q dead=accepted", "q dead=accepted", "q dead=accepted"} {
		storeAs(t, a, fmt.Sprint("n", night), time.Now().Add(time.Duration(night-40)*day).UnixMilli(), words)
	}
	wantPruning(t, a, KeepPolicy{Within: Span(day + time.Hour)}, []string{"n0", "n2", "n3"}, map[string]reason.Code{"n1": reason.NewestComplete})
	if _, err := Delete(t.Context(), a, []string{"n5"}, true); !errors.Is(err, reason.Reason{Code: reason.NewestAccepted}) {
		t.Errorf("deleting the newest backup gave %v", err)
	}

	storeAs(t, a, "n6", time.Now().UnixMilli(), "q=unread dead=accepted")
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"n4"}, map[string]reason.Code{"n1": reason.NewestComplete, "n5": reason.NewestAccepted})
}

func TestAPeriodThatEndsInAFailedNightKeepsItsNewestAcceptedBackup(t *testing.T) {
	t.Parallel()
	var entries []Entry
	for i, accepted := range []bool{true, true, false, false} {
		entry := entryAt(fmt.Sprintf("2027-01-0%dT01", i+1), manifest.Partial)
		entry.Accepted = accepted
		entries = append(entries, entry)
	}
	at.WantEqual(t, "expired", unwantedIDs(entries, KeepPolicy{Monthly: 1}), []string{"2027-01-01T01", "2027-01-03T01"})
}

func TestAcceptedNightsLetPruningGoOnPastADamagedCompleteBackup(t *testing.T) {
	t.Parallel()
	a := at.Plain(memory.New())
	for night, words := range []string{"q dead", "q dead", "q dead=lost", "q dead=accepted", "q=lost dead=accepted"} {
		storeAs(t, a, fmt.Sprint("n", night), int64(night+1), words)
	}
	_, err := Prune(t.Context(), a, KeepPolicy{Last: 1}, true)
	at.WantError(t, err, ErrProtected, `older than "n4"`)

	storeAs(t, a, "n5", 6, "q dead=accepted")
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"n0", "n3", "n4"}, map[string]reason.Code{"n1": reason.LastCopy, "n2": reason.NewestComplete})
}

func TestADamagedAcceptedNightKeepsTheOlderBackups(t *testing.T) {
	t.Parallel()
	for _, first := range []string{"q dead", "q dead=accepted"} {
		a := at.Plain(memory.New())
		for night, words := range []string{first, "q dead=accepted", "q dead=accepted", "q=lost dead=accepted"} {
			storeAs(t, a, fmt.Sprint("n", night), int64(night+1), words)
		}
		_, err := Prune(t.Context(), a, KeepPolicy{Last: 1}, true)
		at.WantError(t, err, ErrProtected, `older than "n3"`, "lacks only accepted queues, and it is damaged")
		_, err = Delete(t.Context(), a, []string{"n1"}, true)
		at.WantError(t, err, ErrProtected, `older than "n3"`)
		at.WantEqual(t, "backups", len(statuses(t, a)), 4)
	}
}
