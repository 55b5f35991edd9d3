package companion

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	// idFolder is part of the stored format, so its name cannot change.
	idFolder   = ".journals/"
	maxIDBytes = 1 << 10
	idBytes    = 6
)

var idForm = regexp.MustCompile(`^[0-9a-f]{12}$`)

// ID tells one job's companions from those of every other job. It is random and kept in the
// job's storage, because two machines can run one job file and each write to a disk of its own.
type ID string

// Unassigned stands for the ID of a job that has never run.
const Unassigned ID = "<id>"

// ParseID reads an ID as it appears in a companion's name.
func ParseID(text string) (ID, error) {
	if !idForm.MatchString(text) {
		return "", fmt.Errorf("%.40q is not the id of a journal. Use the 12 characters that follow %q in the name of one of its queues", text, broker.JournalPrefix)
	}
	return ID(text), nil
}

// idKey is the same for all the cycles of a job.
func idKey(backupID string) string {
	first, _ := manifest.SplitCycle(backupID)
	return idFolder + first
}

// FindID returns the ID of the job with this backup_id, or [Unassigned].
func FindID(ctx context.Context, store storage.Store, backupID string) (ID, error) {
	text, err := storage.ReadAll(ctx, store, idKey(backupID), maxIDBytes)
	switch {
	case errors.Is(err, storage.ErrNotFound):
		return Unassigned, nil
	case err != nil:
		return "", fmt.Errorf("read the journal's id: %w", err)
	}
	id, err := ParseID(string(text))
	if err != nil {
		return "", fmt.Errorf("%q in %s is damaged: %w", idKey(backupID), store, err)
	}
	return id, nil
}

// ClaimID is like [FindID], but gives a new job its ID.
func ClaimID(ctx context.Context, store storage.Store, backupID string) (ID, error) {
	if id, err := FindID(ctx, store, backupID); id != Unassigned {
		return id, err
	}
	random := make([]byte, idBytes)
	_, _ = rand.Read(random) // It never fails.
	err := storage.CreateBytes(ctx, store, idKey(backupID), hex.AppendEncode(nil, random))
	if err != nil && !errors.Is(err, storage.ErrExists) {
		return "", fmt.Errorf("store the journal's id: %w", err)
	}
	return FindID(ctx, store, backupID)
}

// Companion returns the name of a queue's companion.
func (id ID) Companion(queue string) string { return id.Exchange() + broker.CompanionSuffix(queue) }

// Exchange returns the name of the exchange whose bindings hold the job's notes.
func (id ID) Exchange() string { return broker.JournalPrefix + string(id) }

// Policy returns the name of the policy of the job's companions.
func (id ID) Policy() string { return broker.JournalPrefix + string(id) }

func (id ID) prefix() string { return broker.JournalPrefix + string(id) + "." }

func (id ID) owns(queue string) bool { return strings.HasPrefix(queue, id.prefix()) }

// ownerOf returns the job of a companion, and false for any other queue.
func ownerOf(queue string) (ID, bool) {
	rest, found := strings.CutPrefix(queue, broker.JournalPrefix)
	id, _, _ := strings.Cut(rest, ".")
	return ID(id), found
}
