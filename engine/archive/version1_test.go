package archive

import (
	"os"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// The backups in testdata stand for those in users' storage. They are never
// written again: a change that fails this test needs a new format version.
func TestBackupsOfVersion1StayReadable(t *testing.T) {
	t.Parallel()
	identity := must(os.ReadFile("testdata/version1/identity.txt"))
	a := must(New(must(filesystem.New("testdata/version1")), config.Encryption{Identity: config.Secret(identity)}))
	entries := []message.Message{
		{Kind: message.FromStream, CapturedAt: epoch, Offset: 41, StoredAt: epoch - 9, Body: []byte("\x00\x53\x75\xa0\x04paid")},
		{Kind: message.FromStream, CapturedAt: epoch, Offset: 43, StoredAt: epoch - 1, Body: []byte("not AMQP")},
	}
	for _, id := range []string{"zstd", "lz4", "none", "zstd-age"} {
		b := must(a.Open(t.Context(), Ref{ID: id}))
		wantEqual(t, "damage", must(b.Validate(t.Context(), true)).Damage, nil)
		wantEqual(t, "definitions", string(must(b.Definitions(t.Context()))), `{"vhosts":[{"name":"/"}]}`)
		wantEqual(t, "stream", must(readSegments(t.Context(), b, b.Manifest.Queues[0].Segments)), entries)
		wantEqual(t, "queue", must(readSegments(t.Context(), b, b.Manifest.Queues[1].Segments)), messages(5))
	}
}
