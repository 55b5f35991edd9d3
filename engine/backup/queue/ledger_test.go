package queue

import (
	"os"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

func TestALedgerOfVersion1StillCounts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../testdata/version1/storage")); err != nil {
		t.Fatal(err)
	}
	store, err := filesystem.New(dir)
	if err != nil {
		t.Fatal(err)
	}
	got, err := storedLedger{store: store, cluster: "rabbit16324@vm"}.load(t.Context(), "shop", "audit")
	if want := (safety.Usage{Returns: 1, Messages: 5, Highest: 1, Depth: 5, Acks: safety.UnknownAcks}); got != want || err != nil {
		t.Errorf("usage = %+v, %v, want %+v", got, err, want)
	}
}
