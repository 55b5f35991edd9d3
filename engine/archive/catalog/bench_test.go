package catalog

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// BenchmarkAMonthOfLargeManifests reads 30 backups of 20,000 queues, of which a tenth have messages.
// Prune parses every manifest whole, and so is the figure to compare the others with.
func BenchmarkAMonthOfLargeManifests(b *testing.B) {
	store := at.Must(filesystem.New(b.TempDir()))
	a, ctx := at.Plain(store), b.Context()
	m := &manifest.Manifest{FormatVersion: 1, Status: manifest.Complete}
	for i := range 20_000 {
		q := manifest.Queue{Vhost: "production", Name: fmt.Sprintf("tenant-%05d.orders.created", i), QueueType: config.Quorum, Protocol: manifest.OverAMQP}
		if q.Arguments = map[string]json.RawMessage{"x-queue-type": []byte(`"quorum"`), "x-dead-letter-exchange": []byte(`"dead-letters"`)}; i%10 == 0 {
			key := manifest.QueueFolder(q.Vhost, q.Name) + manifest.SegmentName(1)
			q.Segments = []manifest.Segment{{Object: manifest.Object{Key: key, Checksum: manifest.Checksum(nil)}, Sequence: 1, RecordCount: 1}}
		}
		m.Queues = append(m.Queues, q)
	}
	var size int
	for night := range 30 {
		m.CreatedAt = time.Now().AddDate(0, 0, night-29).UnixMilli()
		data := at.Must(m.Derive().Encode())
		at.NoError(b, storage.PutBytes(ctx, store, fmt.Sprintf("night-%d/%s", night, manifest.FileName), data))
		size = len(data)
	}
	// Only the newest backup's files are looked for.
	for segment := range m.Segments() {
		at.NoError(b, storage.PutBytes(ctx, store, "night-29/"+segment.Key, nil))
	}
	for _, c := range []struct {
		name string
		run  func() bool
	}{
		{"list", func() bool { return len(at.Must(List(ctx, a))) == 30 }},
		{"latest", func() bool { return at.Must(Open(ctx, a, archive.Ref{ID: config.Latest})).ID == "night-29" }},
		{"status", func() bool { return at.Must(CheckStatus(ctx, a, nil, DefaultMaxAge)).OK }},
		{"prune", func() bool { return len(at.Must(Prune(ctx, a, KeepPolicy{Last: 30}, false)).Expired) == 0 }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				at.WantEqual(b, "the right answer", c.run(), true)
			}
			b.ReportMetric(float64(size)/1e6, "MB/manifest")
		})
	}
}
