package segment

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// keySuffixLength characters tell public keys apart, and people can compare them with their own keys.
const keySuffixLength = 16

// ErrKey means that the backup is encrypted to a key that was not given.
var ErrKey = errors.New("cannot decrypt")

// Keyring holds a job's age keys.
type Keyring struct {
	Recipients Recipients
	identities []age.Identity
	// own are the public keys of the identities.
	own Recipients
}

// NewKeyring parses the keys in a job's settings.
func NewKeyring(encryption config.Encryption) (Keyring, error) {
	recipients, identities, err := encryption.Keys()
	if err != nil {
		return Keyring{}, err
	}
	keys := Keyring{Recipients: recipients, identities: identities}
	for _, identity := range identities {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			keys.own = append(keys.own, identity.Recipient())
		case *age.HybridIdentity:
			keys.own = append(keys.own, identity.Recipient())
		}
	}
	return keys, nil
}

// HasIdentity reports whether a private key was given.
func (k Keyring) HasIdentity() bool { return len(k.identities) > 0 }

// ForRollback adds the identity's own key to the recipients: a restore
// that was given nothing else must still leave a snapshot that its operator,
// and nobody else, can read.
func (k Keyring) ForRollback() Recipients {
	all := slices.Clone(k.Recipients)
	for _, key := range k.own {
		// age refuses to mix the two kinds.
		if len(all) == 0 || isPostQuantum(key) == isPostQuantum(all[0]) {
			all = append(all, key)
		}
	}
	return all
}

func isPostQuantum(key age.Recipient) bool {
	_, hybrid := key.(*age.HybridRecipient)
	return hybrid
}

// CanDecrypt returns ErrKey unless the identity opens every one of objects.
// It uses only the manifest, and so makes no request.
func (k Keyring) CanDecrypt(objects ...manifest.Object) error {
	own := k.own.Suffixes()
	held := func(suffix string) bool { return slices.Contains(own, suffix) }
	for _, object := range objects {
		switch {
		case !object.Encrypted() || slices.ContainsFunc(object.EncryptedTo, held):
		case !k.HasIdentity():
			return fmt.Errorf("%w: the backup is encrypted, and no private key was given. Use encryption.identity to give the private key whose public key ends in one of %q",
				ErrKey, object.EncryptedTo)
		default:
			return fmt.Errorf("%w: the given private key is the wrong key: its public key ends in %q. Use encryption.identity to give the private key whose public key ends in one of %q",
				ErrKey, own, object.EncryptedTo)
		}
	}
	return nil
}

// Recipients are the public keys to encrypt to. With none, nothing is encrypted.
type Recipients []age.Recipient

func (r Recipients) extension() string {
	if len(r) == 0 {
		return ""
	}
	return manifest.AgeExtension
}

// Suffixes returns the last characters of each key, for [manifest.Object.EncryptedTo].
func (r Recipients) Suffixes() []string {
	var suffixes []string
	for _, key := range r {
		text := fmt.Sprint(key)
		suffixes = append(suffixes, text[len(text)-keySuffixLength:])
	}
	slices.Sort(suffixes)
	return slices.Compact(suffixes)
}

// encrypt returns a writer to dst. Closing it leaves dst open.
func (r Recipients) encrypt(dst io.Writer) (io.WriteCloser, error) {
	if len(r) == 0 {
		return unencrypted{dst}, nil
	}
	return age.Encrypt(dst, r...)
}

type unencrypted struct{ io.Writer }

func (unencrypted) Close() error { return nil }
