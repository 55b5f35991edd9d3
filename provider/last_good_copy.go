package provider

import "terraform-provider-rabbitmqbackup/engine/archive/manifest"

type lastGoodCopy struct {
	Vhost           string   `json:"vhost" doc:"The queue's virtual host."`
	Name            string   `json:"name" doc:"The queue's name."`
	BackupID        string   `json:"backup_id"     doc:"The newest backup of the series that has the whole queue, with its files. Empty if there is none, or if the search failed."`
	CreatedAt       string   `json:"created_at"    doc:"When that backup began, in RFC 3339."`
	MessageCount    int64    `json:"message_count" doc:"How many of the queue's messages that backup holds."`
	OtherRecipients bool     `json:"other_recipients" doc:"Whether that backup is encrypted differently from the backup that falls short, as after a change of keys."`
	EncryptedTo     []string `json:"encrypted_to" doc:"The last characters of the public key of each of that backup's recipients."`
	SearchError     string   `json:"search_error"  doc:"Why it is unknown whether there is a good copy. Otherwise empty."`
}

func newLastGoodCopy(c manifest.LastGoodCopy) lastGoodCopy {
	return lastGoodCopy{
		Vhost: c.Vhost, Name: c.Name, BackupID: c.BackupID, CreatedAt: timestamp(c.CreatedAt), MessageCount: c.MessageCount, SearchError: c.SearchError,
		OtherRecipients: c.OtherRecipients, EncryptedTo: c.EncryptedTo,
	}
}

// recordedCopies is set only by Create. A refresh would have to read every manifest in storage.
type recordedCopies struct {
	LastGoodCopies []lastGoodCopy `json:"last_good_copies" doc:"Where each queue that this backup falls short of had its last good copy when the backup was taken. Null after an import. The status data source has the present answer."`
}
