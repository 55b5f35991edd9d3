package archive_test

import (
	"os"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// The backups in testdata stand for those in users' storage. They are never
// written again: a change that fails this test needs a new format version.
func TestBackupsOfVersion1StayReadable(t *testing.T) {
	t.Parallel()
	identity := at.Must(os.ReadFile("testdata/version1/identity.txt"))
	a := at.Must(archive.New(at.Must(filesystem.New("testdata/version1")), config.Encryption{Identity: config.Secret(identity)}))
	entries := []message.Message{
		{Kind: message.FromStream, CapturedAt: at.Epoch, Offset: 41, StoredAt: at.Epoch - 9, Body: []byte("\x00\x53\x75\xa0\x04paid")},
		{Kind: message.FromStream, CapturedAt: at.Epoch, Offset: 43, StoredAt: at.Epoch - 1, Body: []byte("not AMQP")},
	}
	for _, id := range []string{"zstd", "lz4", "none", "zstd-age"} {
		b := at.Must(a.Open(t.Context(), archive.Ref{ID: id}))
		at.WantEqual(t, "damage", at.Must(b.Validate(t.Context(), true)).Damage, nil)
		at.WantEqual(t, "definitions", string(at.Must(b.Definitions(t.Context()))), `{"vhosts":[{"name":"/"}]}`)
		at.WantEqual(t, "stream", at.Must(at.ReadSegments(t.Context(), b, b.Manifest.Queues[0].Segments)), entries)
		at.WantEqual(t, "queue", at.Must(at.ReadSegments(t.Context(), b, b.Manifest.Queues[1].Segments)), at.Messages(5))
	}
}
