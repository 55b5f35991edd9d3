package manifest

import "fmt"

// EncryptedTo is the [Object.EncryptedTo] of the backup's first file with definitions or messages.
// It is empty if that file is not encrypted, or if there is none.
func (m *Manifest) EncryptedTo() []string {
	if m.Definitions != nil {
		return m.Definitions.EncryptedTo
	}
	for segment := range m.Segments() {
		return segment.EncryptedTo
	}
	return nil
}

// OtherRecipientsRemark is the rest of a sentence whose subject is an earlier backup of a series, from before a change of keys.
func OtherRecipientsRemark(encryptedTo []string) string {
	if len(encryptedTo) == 0 {
		return "is not encrypted"
	}
	return fmt.Sprintf("is encrypted to other recipients, and needs a private key whose public key ends in one of %q", encryptedTo)
}
