package provider

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
)

// overview is what the catalogue and a manifest both say of a backup.
type overview struct {
	CreatedAt       string `json:"created_at"       doc:"When the backup began, in RFC 3339."`
	CompletedAt     string `json:"completed_at"     doc:"When it ended, in RFC 3339."`
	SourceCluster   string `json:"source_cluster"   doc:"The name of the cluster that it was taken from."`
	RabbitMQVersion string `json:"rabbitmq_version" doc:"That cluster's version."`
	TotalQueues     int    `json:"total_queues"     doc:"How many queues and streams it lists."`
	TotalMessages   int64  `json:"total_messages"   doc:"How many messages it holds."`
	TotalBytes      int64  `json:"total_bytes"      doc:"The stored size of its segments."`
	TotalSegments   int    `json:"total_segments"   doc:"How many segments it has."`
}

// manifestSummary is what the backup resource and the manifest data source share.
type manifestSummary struct {
	overview

	SegmentChecksums map[string]string `json:"segment_checksums" doc:"The SHA-256 of each segment, by its key in the backup's folder."`
}

func summarize(m *archive.Manifest) manifestSummary {
	summary := manifestSummary{
		SegmentChecksums: make(map[string]string, m.TotalSegments),
		overview: overview{
			CreatedAt: timestamp(m.CreatedAt), CompletedAt: timestamp(m.CompletedAt),
			SourceCluster: m.SourceCluster, RabbitMQVersion: m.RabbitMQVersion,
			TotalQueues: len(m.Queues), TotalMessages: m.TotalMessages, TotalBytes: m.TotalBytes, TotalSegments: m.TotalSegments,
		},
	}
	for _, q := range m.Queues {
		for _, segment := range q.Segments {
			summary.SegmentChecksums[segment.Key] = segment.Checksum
		}
	}
	return summary
}

// timestamp gives a stored time as Terraform's functions take it, or "" for none.
func timestamp(millis int64) string {
	if millis == 0 {
		return ""
	}
	return time.UnixMilli(millis).UTC().Format(time.RFC3339)
}
