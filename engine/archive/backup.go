package archive

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Ref names a backup.
type Ref struct {
	// ID is a backup's id, or [config.Latest].
	ID string `json:"backup_id"`
	// Labels are those that the latest backup must have.
	Labels map[string]string `json:"labels,omitempty"`
	// Checksum, if set, is the manifest checksum that the backup must have.
	Checksum string `json:"manifest_checksum,omitempty"`
}

// Backup is a stored backup. It is safe for concurrent use.
type Backup struct {
	// ID is the backup's folder. It differs from the manifest's in a copy made
	// under another name.
	ID       string    `json:"backup_id"`
	Manifest *Manifest `json:"manifest"`
	// Checksum is that of the manifest's stored bytes, and pins the whole backup.
	Checksum string `json:"manifest_checksum"`
	// Caveat, if set, says why the latest backup may be older than expected.
	Caveat string `json:"-"`

	archive *Archive
}

// Open reads a backup's manifest. Its errors include ErrNotFound,
// ErrUnfinished, ErrChecksum, ErrDamaged and ErrFormat.
func (a *Archive) Open(ctx context.Context, ref Ref) (_ *Backup, err error) {
	id, caveat := ref.ID, ""
	if id == config.Latest {
		if id, caveat, err = a.latest(ctx, ref.Labels); err != nil {
			return nil, err
		}
	}
	backup, err := a.find(ctx, id, ref.Checksum)
	if errors.Is(err, ErrNotFound) {
		return nil, a.explainAbsence(ctx, id)
	}
	if err == nil {
		backup.Caveat = caveat
	}
	return backup, err
}

// Find is Open for a caller that expects no backup. Where there is no manifest
// it returns ErrNotFound, and spends no requests on explaining why.
func (a *Archive) Find(ctx context.Context, id string) (*Backup, error) { return a.find(ctx, id, "") }

func (a *Archive) find(ctx context.Context, id, pin string) (*Backup, error) {
	if err := config.ValidateBackupID(id); err != nil {
		return nil, err
	}
	stored, err := a.store.Stat(ctx, fullKey(id, manifestName))
	if errors.Is(err, storage.ErrNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	backup, err := a.load(ctx, id, stored, pin)
	if err != nil {
		return nil, fmt.Errorf("backup %q in %s: %w", id, a.store, err)
	}
	return backup, nil
}

// load reads the manifest that stored describes. A pin, if given, is checked
// first, so that a manifest which was tampered with is never parsed.
func (a *Archive) load(ctx context.Context, id string, stored storage.Object, pin string) (*Backup, error) {
	switch {
	case stored.Size > maxManifestBytes:
		return nil, damagedManifest(errManifestTooLarge)
	case stored.Archived:
		return nil, Object{Key: manifestName}.archived()
	}
	data, err := storage.ReadAll(ctx, a.store, stored.Key, maxManifestBytes)
	if err != nil {
		return nil, err
	}
	checksum := checksumOf(data)
	if pin != "" && !strings.EqualFold(pin, checksum) {
		return nil, fmt.Errorf("%w: it is %s, not the expected %s; the manifest was changed, or this is another backup",
			ErrChecksum, checksum, pin)
	}
	manifest, err := parseManifest(data)
	if err != nil {
		return nil, err
	}
	return &Backup{ID: id, Manifest: manifest, Checksum: checksum, archive: a}, nil
}

func (a *Archive) explainAbsence(ctx context.Context, id string) error {
	for _, err := range a.contents(ctx, id) {
		if err != nil {
			return err
		}
		return fmt.Errorf("%w: %q in %s has no manifest; run its job again to resume it, or choose another backup",
			ErrUnfinished, id, a.store)
	}
	// The suggestion is a courtesy, so a failed listing only goes without.
	folders, _ := a.folders(ctx)
	return fmt.Errorf("%w: %q is not in %s; %s", ErrNotFound, id, a.store,
		config.Suggest(id, folders, "check the id, and the storage's path or prefix"))
}

// Restorable returns why no restore can use the backup, as far as its manifest
// and the keys can tell: ErrFormat, ErrKey or ErrDamaged.
func (b *Backup) Restorable() error {
	if err := b.canRead(b.Manifest.Objects()...); err != nil {
		return err
	}
	if damage := b.Manifest.contradictions(); len(damage) > 0 {
		return b.failure(&damage[0])
	}
	return nil
}

func (b *Backup) canRead(objects ...Object) error {
	if b.Manifest.FromOriginalTool() {
		return b.failure(fmt.Errorf("%w: the original rabbitmq-backup wrote it, and the layout of that tool's RBAK segments "+
			"is not published; restore or validate it with that tool, or take a new backup", ErrFormat))
	}
	return b.failure(b.archive.keys.canDecrypt(objects...))
}

// failure names the backup in err, unless err is nil.
func (b *Backup) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("backup %q: %w", b.ID, err)
}
