package archive

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	ageExtension = ".age"
	// keyTailLength characters tell public keys apart, and people can match
	// them against the keys they hold.
	keyTailLength = 16
)

// keyring holds a job's age keys.
type keyring struct {
	recipients audience
	identities []age.Identity
	// own are the public keys of the identities.
	own audience
}

func newKeyring(encryption config.Encryption) (keyring, error) {
	recipients, identities, err := encryption.Keys()
	if err != nil {
		return keyring{}, err
	}
	keys := keyring{recipients: recipients, identities: identities}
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

// snapshotAudience adds the identity's own key to the recipients: a restore
// that was given nothing else must still leave a snapshot that its operator,
// and nobody else, can read.
func (k keyring) snapshotAudience() audience {
	all := slices.Clone(k.recipients)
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

// canDecrypt returns ErrKey unless the identity opens every one of objects.
// It goes by the manifest, and so costs no request.
func (k keyring) canDecrypt(objects ...Object) error {
	own := k.own.tails()
	held := func(tail string) bool { return slices.Contains(own, tail) }
	for _, object := range objects {
		switch {
		case !object.Encrypted() || slices.ContainsFunc(object.EncryptedTo, held):
		case len(k.identities) == 0:
			return fmt.Errorf("%w: the backup is encrypted; set encryption.identity to the private key of a public key ending in %q",
				ErrKey, object.EncryptedTo)
		default:
			return fmt.Errorf("%w: encryption.identity is the wrong key; its public key ends in %q, and the backup needs one ending in %q",
				ErrKey, own, object.EncryptedTo)
		}
	}
	return nil
}

// Encrypted reports whether reading the object needs an identity.
func (o Object) Encrypted() bool { return strings.HasSuffix(o.Key, ageExtension) }

// audience is the public keys that something is encrypted to. With none, it is
// stored as it is.
type audience []age.Recipient

func (a audience) extension() string {
	if len(a) == 0 {
		return ""
	}
	return ageExtension
}

func (a audience) tails() []string {
	var tails []string
	for _, key := range a {
		text := fmt.Sprint(key)
		tails = append(tails, text[len(text)-keyTailLength:])
	}
	slices.Sort(tails)
	return slices.Compact(tails)
}

// encrypt returns a writer to dst. Closing it leaves dst open.
func (a audience) encrypt(dst io.Writer) (io.WriteCloser, error) {
	if len(a) == 0 {
		return unencrypted{dst}, nil
	}
	return age.Encrypt(dst, a...)
}

type unencrypted struct{ io.Writer }

func (unencrypted) Close() error { return nil }
