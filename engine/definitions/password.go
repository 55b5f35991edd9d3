package definitions

import (
	"bytes"
	"crypto/md5" //nolint:gosec // It checks hashes that a broker has made.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"hash"
)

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
