package manifest

import (
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// LastGoodCopy says where to find a queue that a backup falls short of: in the newest
// backup of the same series that has the whole queue, with its files. It is never stored.
type LastGoodCopy struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// BackupID is empty if there is no good copy, or if the search failed.
	BackupID string `json:"backup_id"`
	// CreatedAt is when that backup began, in milliseconds since the epoch.
	CreatedAt    int64 `json:"created_at"`
	MessageCount int64 `json:"message_count"`
	// OtherRecipients means that the copy is not encrypted as the backup that falls short is.
	OtherRecipients bool `json:"other_recipients,omitempty"`
	// EncryptedTo is the [Manifest.EncryptedTo] of the copy's backup.
	EncryptedTo []string `json:"encrypted_to,omitempty"`
	// SearchError says why it is unknown whether there is a good copy.
	SearchError string `json:"search_error,omitempty"`
}

// Remark says where the copy is, for a text that has already named the queue.
func (c LastGoodCopy) Remark() string {
	switch {
	case c.SearchError != "":
		return "the last good copy is unknown, because the search failed: " + c.SearchError
	case c.BackupID == "":
		return "there is no good copy in any readable backup of this series"
	}
	remark := fmt.Sprintf("the last good copy is in backup %q, taken %s, with %s",
		c.BackupID, time.UnixMilli(c.CreatedAt).UTC().Format(time.RFC3339), terminal.Count(c.MessageCount, "message"))
	if c.OtherRecipients {
		remark += "; that backup " + OtherRecipientsRemark(c.EncryptedTo)
	}
	return remark
}

// LastGoodCopies has an entry for each queue that a backup falls short of.
type LastGoodCopies []LastGoodCopy

// Lines has a line for each queue.
func (copies LastGoodCopies) Lines() []string {
	lines := make([]string, len(copies))
	for i, c := range copies {
		lines[i] = AboutQueue(c.Vhost, c.Name, c.Remark())
	}
	return lines
}
