package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
)

// Validation is the result of checking a backup.
type Validation struct {
	BackupID         string          `json:"backup_id"`
	ManifestChecksum string          `json:"manifest_checksum"`
	Status           manifest.Status `json:"status"`
	Deep             bool            `json:"deep"`
	// Valid means that no damage was found. A partial backup can be valid.
	Valid bool `json:"valid"`
	// Objects and Bytes are what the manifest names: segments and definitions.
	Objects int   `json:"objects"`
	Bytes   int64 `json:"bytes"`
	// RecordsChecked means that the segments were decoded and their records
	// counted. Records is how many the intact ones hold.
	RecordsChecked bool              `json:"records_checked"`
	Records        int64             `json:"records"`
	Damage         []manifest.Damage `json:"damage"`
	// Notes say what was not checked.
	Notes []string `json:"notes,omitempty"`
}

// Validate checks that the manifest's totals match its segments, and that every object is
// stored with its size. If deep, it also reads each one, against its checksum and its
// count of records. Damage is in the result, all of it; an error means that the
// check could not be made.
func (b *Backup) Validate(ctx context.Context, deep bool) (*Validation, error) {
	objects := b.Manifest.Objects()
	damage, err := b.CheckObjects(ctx, objects)
	if err != nil {
		return nil, err
	}
	result := &Validation{
		BackupID:         b.ID,
		ManifestChecksum: b.Checksum,
		Status:           b.Manifest.Status,
		Deep:             deep,
		Objects:          len(objects),
		Damage:           append(append([]manifest.Damage{}, b.Manifest.Contradictions()...), damage...),
	}
	for _, object := range objects {
		result.Bytes += object.SizeBytes
	}
	if deep {
		if err := b.validateContents(ctx, result); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(result.Damage, func(a, b manifest.Damage) int { return cmp.Compare(a.Key, b.Key) })
	result.Valid = len(result.Damage) == 0
	return result, nil
}

// CheckObjects finds the objects that are missing, of the wrong size or in an
// archive tier. It lists their folders, and opens nothing.
func (b *Backup) CheckObjects(ctx context.Context, objects []manifest.Object) ([]manifest.Damage, error) {
	objects = slices.DeleteFunc(slices.Clone(objects), isSplit)
	if err := b.canRead(); err != nil || len(objects) == 0 {
		return nil, err
	}
	damage, err := b.source.Folder.Check(ctx, objects)
	return damage, b.failure(err)
}

// LostObjects finds the objects that are missing or of the wrong size. An object in an archive tier is not lost.
func (b *Backup) LostObjects(ctx context.Context) ([]manifest.Damage, error) {
	if err := b.canRead(); err != nil {
		return nil, err
	}
	lost, err := b.source.Folder.Lost(ctx, b.Manifest.Objects())
	return lost, b.failure(err)
}

// CheckStillStored fails if an object that this job has stored, or refers to, is lost.
func (b *Backup) CheckStillStored(ctx context.Context) error {
	return b.source.Folder.CheckStillStored(ctx, b.Manifest.Objects())
}

// validateContents reads the objects that result has no damage for yet.
func (b *Backup) validateContents(ctx context.Context, result *Validation) error {
	keyErr := b.canRead(b.Manifest.Objects()...)
	if keyErr != nil && b.source.Keys.HasIdentity() {
		return keyErr // The user gave a key, and must learn that it is the wrong one.
	}
	if result.RecordsChecked = keyErr == nil; !result.RecordsChecked {
		result.Notes = append(result.Notes,
			"The backup is encrypted: checksums were verified, and record counts were not checked. Use encryption.identity to check them too.")
	}

	unchecked := map[string]manifest.Segment{}
	if definitions := b.Manifest.Definitions; definitions != nil {
		unchecked[definitions.Key] = manifest.Segment{Object: *definitions}
	}
	for s := range b.Manifest.Segments() {
		unchecked[s.Key] = *s
	}
	for _, damage := range result.Damage {
		delete(unchecked, damage.Key)
	}
	// The largest object comes first, so that no core is left to finish a large one alone.
	checks := slices.SortedFunc(maps.Values(unchecked), func(a, b manifest.Segment) int { return cmp.Compare(b.SizeBytes, a.SizeBytes) })
	found := make([]*manifest.Damage, len(checks))
	err := parallel.Each(ctx, segment.ReadersAtOnce, checks, func(ctx context.Context, i int, s manifest.Segment) (err error) {
		switch {
		case !result.RecordsChecked:
			err = b.source.Folder.Verify(ctx, s.Object, nil)
		case strings.HasPrefix(s.Key, manifest.DefinitionsFolder):
			err = b.source.ReadDocument(ctx, s.Object, io.Discard)
		default:
			err = b.source.CheckRecords(ctx, s)
		}
		if errors.As(err, &found[i]) {
			return nil
		}
		return err
	})
	for i, damage := range found {
		if damage != nil {
			result.Damage = append(result.Damage, *damage)
		} else if result.RecordsChecked {
			result.Records += checks[i].RecordCount
		}
	}
	return b.failure(err)
}
