package manifest

import (
	"errors"
	"fmt"
)

// ErrDamaged means that stored bytes are not what was written.
var ErrDamaged = errors.New("damaged backup")

// DamageKind is a class of [Damage].
type DamageKind string

// The kinds of damage.
const (
	Missing   DamageKind = "missing"
	WrongSize DamageKind = "wrong_size"
	// Archived is an object that may be intact, but is in an offline tier.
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
type Damage struct { //nolint:errname // It is mainly a line of a report.
	// Key is relative to the backup's folder or, if StoredIn is set, to the folder of that backup.
	Key      string     `json:"key"`
	StoredIn string     `json:"stored_in,omitempty"`
	Kind     DamageKind `json:"kind"`
	// Problem continues a sentence that starts with the key.
	Problem string `json:"problem"`
}

// Error names the object, the problem and the remedy.
func (d Damage) Error() string {
	remedy := "Put back a good copy of that file, or use another backup"
	if d.Kind == Archived {
		remedy = "Bring that file back online first (restore-object on S3, rehydration on Azure)"
	}
	return fmt.Sprintf("%q %s. %s", d.Key, d.Problem, remedy)
}

// Is makes every Damage match ErrDamaged.
func (Damage) Is(target error) bool { return target == ErrDamaged }

// Damaged describes a problem of the object. The text continues a sentence that starts with its key.
func (o Object) Damaged(kind DamageKind, format string, args ...any) *Damage {
	problem := fmt.Sprintf(format, args...)
	if o.StoredIn != "" {
		problem = fmt.Sprintf("in the folder of the earlier backup %q %s", o.StoredIn, problem)
	}
	return &Damage{Key: o.Key, StoredIn: o.StoredIn, Kind: kind, Problem: problem}
}
