package definitions

import (
	"bytes"
	"crypto/md5" //nolint:gosec // It checks hashes that a broker has made.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"hash"
	"maps"
	"regexp"
	"slices"
)

var notASCII = regexp.MustCompile(`[^[:ascii:]]+`)

// Compare lists how an object differs from the target's object of the same key, in the
// fields that the broker acts on. It quotes no value that may be a secret.
func Compare(wanted, found Object) []string {
	ours, theirs := wanted.settings(), found.settings()
	if wanted.Kind == KindVhost {
		// Brokers fill in what a vhost's definition does not say.
		theirs = theirs.Only(ours.Keys()...)
	}
	var differences []string
	if wanted.Kind == KindUser && !samePassword(wanted, found) {
		differences = append(differences, "password differs")
	}
	for _, change := range changedSettings(theirs, ours) {
		if wanted.Secret() {
			differences = append(differences, change.Name+" differs")
		} else {
			differences = append(differences, fmt.Sprintf("%s is %s on the target, not %s", change.Name, change.Before, change.After))
		}
	}
	return differences
}

// changedSettings has the values of secrets too.
func changedSettings(before, after Table) (changes []SettingChange) {
	all := before.Clone()
	maps.Copy(all, after)
	for _, name := range all.Keys() {
		if change := (SettingChange{name, canonical(before[name]), canonical(after[name])}); change.Before != change.After {
			changes = append(changes, change)
		}
	}
	return changes
}

// settings flattens the fields that matter, under the names a reader sees.
func (o Object) settings() Table {
	flat := Table{}
	for _, f := range schemas[o.Kind].fields {
		if f.shape != anObject {
			flat[f.name] = o.Fields[f.name]
			continue
		}
		for key, value := range o.Fields.Table(f.name) {
			flat[fmt.Sprintf("%q", key)] = value
		}
	}
	switch o.Kind {
	case KindQueue:
		delete(flat, `"`+queueTypeArgument+`"`)
		flat["type"] = string(o.Queue().Type)
		flat["exclusive"] = o.Queue().Exclusive
	case KindUser:
		// The broker garbles what is not ASCII in a tag, and has no such tag of its own.
		flat["tags"] = notASCII.ReplaceAllString(fmt.Sprint(slices.Sorted(slices.Values(o.User().Tags))), "?")
	case KindVhost:
		if flat[`"default_queue_type"`] == "classic" {
			delete(flat, `"default_queue_type"`)
		}
		maps.DeleteFunc(flat, func(_ string, value any) bool { return value == "" || canonical(value) == "{}" })
	}
	return flat
}

// passwordHashes has RabbitMQ's own algorithms. A user who names none has the default.
var passwordHashes = map[string]func() hash.Hash{
	"":                               sha256.New,
	"rabbit_password_hashing_sha256": sha256.New,
	"rabbit_password_hashing_sha512": sha512.New,
	"rabbit_password_hashing_md5":    md5.New,
}

// HasStockHashing reports whether a user's hashing algorithm needs no plugin.
func (o Object) HasStockHashing() bool {
	return passwordHashes[o.Fields.Text("hashing_algorithm")] != nil
}

// samePassword reports whether two definitions of a user have one password.
func samePassword(wanted, found Object) bool {
	ours, theirs := wanted.Fields, found.Fields
	switch {
	case ours.Has("password_hash"):
		return ours.Text("password_hash") == theirs.Text("password_hash")
	case theirs.Text("password_hash") == "":
		return ours.Text("password") == theirs.Text("password")
	}
	return found.isHashOf(ours.Text("password"))
}

// isHashOf checks a password as the broker does: its hash is a salt, and then
// the digest of that salt and the password.
func (o Object) isHashOf(password string) bool {
	const saltBytes = 4
	stored, err := base64.StdEncoding.DecodeString(o.Fields.Text("password_hash"))
	if err != nil || len(stored) < saltBytes || !o.HasStockHashing() {
		return false
	}
	digest := passwordHashes[o.Fields.Text("hashing_algorithm")]()
	digest.Write(stored[:saltBytes])
	digest.Write([]byte(password))
	return bytes.Equal(digest.Sum(nil), stored[saltBytes:])
}
