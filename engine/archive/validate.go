package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Validation is the result of checking a backup.
type Validation struct {
	BackupID         string `json:"backup_id"`
	ManifestChecksum string `json:"manifest_checksum"`
	Status           Status `json:"status"`
	Deep             bool   `json:"deep"`
	// Valid means that no damage was found. A partial backup can be valid.
	Valid bool `json:"valid"`
	// Objects and Bytes are what the manifest names: segments and definitions.
	Objects int   `json:"objects"`
	Bytes   int64 `json:"bytes"`
	// RecordsChecked means that the segments were decoded and their records
	// counted. Records is how many the sound ones hold.
	RecordsChecked bool     `json:"records_checked"`
	Records        int64    `json:"records"`
	Damage         []Damage `json:"damage"`
	// Notes say what was not checked.
	Notes []string `json:"notes,omitempty"`
}

// Validate checks that the manifest adds up and that every object is there at
// its size. If deep, it also reads each one, against its checksum and its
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
		Damage:           append(append([]Damage{}, b.Manifest.contradictions()...), damage...),
	}
	for _, object := range objects {
		result.Bytes += object.SizeBytes
	}
	if deep {
		if err := b.validateContents(ctx, result); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(result.Damage, func(a, b Damage) int { return cmp.Compare(a.Key, b.Key) })
	result.Valid = len(result.Damage) == 0
	return result, nil
}

// CheckObjects finds those of objects that are missing, of the wrong size or in
// an archive tier. It lists the backup's folder, and opens nothing.
func (b *Backup) CheckObjects(ctx context.Context, objects []Object) ([]Damage, error) {
	if err := b.canRead(); err != nil || len(objects) == 0 {
		return nil, err
	}
	listed := make(map[string]storage.Object, len(objects))
	for stored, err := range b.archive.store.List(ctx, fullKey(b.ID, "")) {
		if err != nil {
			return nil, b.failure(err)
		}
		listed[relativeKey(b.ID, stored.Key)] = stored
	}

	var damage []Damage
	for _, object := range objects {
		switch stored, found := listed[object.Key]; {
		case !found:
			damage = append(damage, *object.missing())
		case stored.Size != object.SizeBytes:
			damage = append(damage, *object.wrongSize(stored.Size))
		case stored.Archived:
			damage = append(damage, *object.archived())
		}
	}
	return damage, nil
}

// checkStored returns the first object that is missing or of the wrong size, as
// a [*Damage]. One in an archive tier is still there.
func (b *Backup) checkStored(ctx context.Context) error {
	damage, err := b.CheckObjects(ctx, b.Manifest.Objects())
	if i := slices.IndexFunc(damage, func(d Damage) bool { return d.Kind != Archived }); i >= 0 {
		return &damage[i]
	}
	return err
}

// contentCheck is the deep check of one object.
type contentCheck struct {
	object  Object
	records int64
	decode  func(stored io.Reader) error
	damage  *Damage
}

// validateContents reads the objects that result has no damage for yet.
func (b *Backup) validateContents(ctx context.Context, result *Validation) error {
	locked := b.canRead(b.Manifest.Objects()...)
	if locked != nil && len(b.archive.keys.identities) > 0 {
		return locked // A key that was given and does not fit is not to be passed over.
	}
	result.RecordsChecked = locked == nil
	if locked != nil {
		result.Notes = append(result.Notes,
			"The backup is encrypted: checksums were verified, and record counts were not checked. Set encryption.identity to check them too.")
	}

	known := map[string]bool{}
	for _, damage := range result.Damage {
		known[damage.Key] = true
	}
	checks := slices.DeleteFunc(b.contentChecks(), func(c *contentCheck) bool { return known[c.object.Key] })
	// Largest first, so that no core is left to finish a large one alone.
	slices.SortStableFunc(checks, func(a, b *contentCheck) int { return cmp.Compare(b.object.SizeBytes, a.object.SizeBytes) })

	// More readers than cores, so that some decode while others wait for storage.
	err := inParallel(ctx, max(2*cores, maxCores), checks, func(ctx context.Context, _ int, check *contentCheck) (err error) {
		if result.RecordsChecked {
			err = b.decode(ctx, check.object, check.decode)
		} else {
			err = b.archive.download(ctx, b.ID, check.object, io.Discard)
		}
		if errors.As(err, &check.damage) {
			return nil
		}
		return err
	})
	for _, check := range checks {
		if check.damage != nil {
			result.Damage = append(result.Damage, *check.damage)
		} else if result.RecordsChecked {
			result.Records += check.records
		}
	}
	return b.failure(err)
}

func (b *Backup) contentChecks() []*contentCheck {
	keys := b.archive.keys
	var checks []*contentCheck
	if object := b.Manifest.Definitions; object != nil {
		decode := func(stored io.Reader) error { return keys.unpackDocument(*object, stored, io.Discard) }
		checks = append(checks, &contentCheck{object: *object, decode: decode})
	}
	for _, queue := range b.Manifest.Queues {
		for _, segment := range queue.Segments {
			decode := func(stored io.Reader) error { return keys.countRecords(segment, stored) }
			checks = append(checks, &contentCheck{object: segment.Object, records: segment.RecordCount, decode: decode})
		}
	}
	return checks
}

// countRecords returns nil if stored holds the records that segment counts.
func (k keyring) countRecords(segment Segment, stored io.Reader) error {
	reader, err := k.newSegmentReader(segment, stored)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	reader.skipLargeBodies = true
	for err == nil {
		_, err = reader.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// decode runs read over an object as it downloads, so what read saw is verified
// only once decode returns nil. A failure of storage or a wrong checksum
// explains whatever read made of the bytes, and so comes first.
func (b *Backup) decode(ctx context.Context, object Object, read func(stored io.Reader) error) error {
	stored, err := b.archive.openObject(ctx, b.ID, object)
	if err != nil {
		return err
	}
	err = read(stored)
	return cmp.Or(stored.finish(io.Discard), err)
}
