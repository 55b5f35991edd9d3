package archive

import (
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// DamageKind is a class of [Damage].
type DamageKind string

// The kinds of damage.
const (
	Missing   DamageKind = "missing"
	WrongSize DamageKind = "wrong_size"
	// Archived is an object that may be sound, but is in an offline tier.
	Archived      DamageKind = "archived"
	WrongChecksum DamageKind = "wrong_checksum"
	// Malformed is an object that cannot be decoded, or not into what the
	// manifest describes.
	Malformed DamageKind = "malformed"
	// Inconsistent is a manifest that contradicts itself.
	Inconsistent DamageKind = "inconsistent"
)

// Damage is one reason why a backup cannot be restored as it is. As an error
// it matches ErrDamaged.
type Damage struct { //nolint:errname // It is first of all a line of a report.
	// Key is relative to the backup's folder.
	Key  string     `json:"key"`
	Kind DamageKind `json:"kind"`
	// Problem continues a sentence that starts with the key.
	Problem string `json:"problem"`
}

// Error names the object, the problem and the remedy.
func (d Damage) Error() string {
	remedy := "put back a good copy of it, or use another backup"
	if d.Kind == Archived {
		remedy = "bring it back online first (restore-object on S3, rehydration on Azure)"
	}
	return fmt.Sprintf("%q %s; %s", d.Key, d.Problem, remedy)
}

// Is makes every Damage match ErrDamaged.
func (Damage) Is(target error) bool { return target == ErrDamaged }

func (o Object) damage(kind DamageKind, format string, args ...any) *Damage {
	return &Damage{Key: o.Key, Kind: kind, Problem: fmt.Sprintf(format, args...)}
}

func (o Object) missing() *Damage { return o.damage(Missing, "is missing") }

func (o Object) archived() *Damage { return o.damage(Archived, "is in an archive tier") }

func (o Object) wrongSize(size int64) *Damage {
	return o.damage(WrongSize, "has %d bytes, and the manifest says %d", size, o.SizeBytes)
}

// explain turns the failures of storage that concern o alone into damage.
func (o Object) explain(err error) error {
	switch {
	case errors.Is(err, storage.ErrNotFound):
		return o.missing()
	case errors.Is(err, storage.ErrArchived):
		return o.archived()
	default:
		return err
	}
}
