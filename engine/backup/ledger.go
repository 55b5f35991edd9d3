package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	ledgerFolder   = ".ledger/"
	ledgerVersion  = 1
	maxLedgerBytes = 64 << 10
)

// ledger keeps each queue's wear in storage, beside the backups and outside all
// of them, so that it outlives any one and every machine sees it.
type ledger struct {
	store   storage.Store
	cluster string
}

type ledgerEntry struct {
	FormatVersion int    `json:"format_version"`
	Cluster       string `json:"cluster"`
	Vhost         string `json:"vhost"`
	Queue         string `json:"queue"`
	Wear          wear   `json:"wear"`
}

func (l ledger) key(q queue) string {
	return ledgerFolder + strings.TrimPrefix(config.Fingerprint(l.cluster, q.Vhost, q.Name), "sha256:") + ".json"
}

func (l ledger) load(ctx context.Context, q queue) (wear, error) {
	stored, err := storage.ReadAll(ctx, l.store, l.key(q), maxLedgerBytes)
	if errors.Is(err, storage.ErrNotFound) {
		return wear{}, nil
	}
	if err != nil {
		return wear{}, fmt.Errorf("read the delivery ledger: %w", err)
	}
	var entry ledgerEntry
	if json.Unmarshal(stored, &entry) != nil || entry.FormatVersion != ledgerVersion {
		return wear{}, refusal(fmt.Sprintf("its ledger, %s in %s, is damaged or from a later release, so how worn its messages are is unknown; "+
			"upgrade, or delete that object to start counting again", l.key(q), l.store))
	}
	return entry.Wear, nil
}

// update writes now, unless it is what the ledger had before.
func (l ledger) update(ctx context.Context, q queue, before, now wear) error {
	if now == before {
		return nil
	}
	encoded, err := json.Marshal(ledgerEntry{FormatVersion: ledgerVersion, Cluster: l.cluster, Vhost: q.Vhost, Queue: q.Name, Wear: now})
	if err == nil {
		err = storage.PutBytes(ctx, l.store, l.key(q), encoded)
	}
	if err != nil {
		return fmt.Errorf("write the delivery ledger: %w", err)
	}
	return nil
}
