package config

import (
	"io"
	"strings"

	"filippo.io/age"
)

// Encryption holds age keys.
type Encryption struct {
	Recipients []string `json:"recipients,omitempty" doc:"The age public keys that backups are encrypted to."`
	Identity   Secret   `json:"identity,omitempty"   doc:"The age private key, needed to restore, export or count records."`
}

// Validate checks the keys.
func (e Encryption) Validate() error {
	_, _, err := e.Keys()
	return err
}

// Keys parses the recipients and the identity, each of which may be a whole key
// file, comments included. It drops age's own errors, which may quote a key.
func (e Encryption) Keys() ([]age.Recipient, []age.Identity, error) {
	f := findings{section: "encryption"}
	var recipients []age.Recipient
	for i, text := range e.Recipients {
		parsed, err := age.ParseRecipients(keyFile(text)) //nolint:staticcheck // age-keygen's X25519 keys must keep working.
		if err != nil {
			f.add("recipients", `entry %d is not an age public key. Use the key that starts with "age1", `+
				"which age-keygen -y prints", i+1)
		}
		recipients = append(recipients, parsed...)
	}
	if len(recipients) > 1 {
		if _, err := age.Encrypt(io.Discard, recipients...); err != nil {
			f.add("recipients", `age cannot encrypt to post-quantum ("age1pq1") and other keys together. Use keys of one kind`)
		}
	}

	var identities []age.Identity
	if e.Identity != "" {
		var err error
		if identities, err = age.ParseIdentities(keyFile(e.Identity.Reveal())); err != nil {
			f.add("identity", `is not an age private key. Give the key that starts with "AGE-SECRET-KEY-", which age-keygen writes`)
		}
	}
	return recipients, identities, f.err()
}

// keyFile drops the indentation and byte order mark that pasting leaves.
func keyFile(text string) io.Reader {
	var clean strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		clean.WriteString(strings.TrimSpace(line) + "\n")
	}
	return strings.NewReader(clean.String())
}
