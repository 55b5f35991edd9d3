package provider

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// overview is what the catalogue and a manifest both say of a backup.
type overview struct {
	CreatedAt       string          `json:"created_at"       doc:"When the backup began, in RFC 3339."`
	CompletedAt     string          `json:"completed_at"     doc:"When the backup ended, in RFC 3339."`
	SourceCluster   string          `json:"source_cluster"   doc:"The name of the cluster that the backup was taken from."`
	RabbitMQVersion string          `json:"rabbitmq_version" doc:"That cluster's version."`
	TotalQueues     int             `json:"total_queues"     doc:"How many queues and streams the backup lists."`
	TotalMessages   int64           `json:"total_messages"   doc:"How many messages the backup holds."`
	TotalBytes      int64           `json:"total_bytes"      doc:"The stored size of the backup's segments."`
	ReferredBytes   int64           `json:"referred_bytes" doc:"The part of total_bytes that an incremental backup refers to in the folders of earlier backups. The rest is new."`
	TotalSegments   int             `json:"total_segments"   doc:"How many segments the backup has."`
	DrainedMessages int64           `json:"drained_messages" doc:"How many of the messages were removed from their queues, so that the backup is their only copy."`
	UnseenMessages  *int64          `json:"unseen_messages" doc:"How many messages were in the queues but could not be read by any client, such as messages that consumers held. Null if that is unknown for any queue."`
	Lacks           []reason.Reason `json:"lacks" doc:"What makes the backup partial, other than queues and virtual hosts, each with a code and a text."`
}

type capturedQueue struct {
	Vhost          string          `json:"vhost" doc:"The queue's virtual host."`
	Name           string          `json:"name" doc:"The queue's name."`
	QueueType      string          `json:"queue_type" doc:"classic, quorum or stream."`
	Status         string          `json:"status" doc:"complete, partial, unread or skipped."`
	Reason         string          `json:"reason" doc:"Why the status is not complete, and what to do about it."`
	ReasonCode     string          `json:"reason_code" doc:"The reason as a code, which stays the same in every release."`
	Accepted       bool            `json:"accepted" doc:"Whether the queue falls short and was named in allow_partial_queues when the backup was taken."`
	Drained        bool            `json:"drained" doc:"Whether the messages were removed from the queue."`
	MessageCount   int64           `json:"message_count" doc:"How many of the queue's messages the backup holds."`
	UnseenMessages *int64          `json:"unseen_messages" doc:"How many messages were in the queue but could not be read by any client. Null if unknown."`
	Effects        []reason.Reason `json:"effects" doc:"What the read did to the source other than briefly hiding its messages, each with a code and a text."`
}

func newCapturedQueue(q manifest.Queue) capturedQueue {
	return capturedQueue{
		Vhost: q.Vhost, Name: q.Name, QueueType: string(q.QueueType),
		Status: string(q.Status), Reason: q.Reason, ReasonCode: string(q.ReasonCode), Accepted: q.Accepted, Drained: q.Drained,
		MessageCount: q.MessageCount, UnseenMessages: q.Unseen(), Effects: q.Effects,
	}
}

// queuesWithCaveats keeps a resource's state small on a broker with thousands of queues.
func queuesWithCaveats(m *manifest.Manifest) (queues []capturedQueue) {
	for _, q := range m.Queues {
		if q.Status.FallsShort() || q.UnseenRemark() != "" || len(q.Effects) > 0 || q.Drained {
			queues = append(queues, newCapturedQueue(q))
		}
	}
	return queues
}

// manifestSummary is what the backup resource and the manifest data source share.
type manifestSummary struct {
	overview

	SegmentChecksums map[string]string `json:"segment_checksums" doc:"The SHA-256 of each segment, by its key in the manifest."`
	LastStoredAt     *int64            `json:"last_stored_at" doc:"When the broker stored the newest stream entry in the backup, in epoch milliseconds by its own clock. Null if no entry has that time."`
}

func summarize(m *manifest.Manifest) manifestSummary {
	summary := manifestSummary{
		SegmentChecksums: make(map[string]string, m.TotalSegments),
		overview: overview{
			CreatedAt: timestamp(m.CreatedAt), CompletedAt: timestamp(m.CompletedAt),
			SourceCluster: m.SourceCluster, RabbitMQVersion: m.RabbitMQVersion,
			TotalQueues: len(m.Queues), TotalMessages: m.TotalMessages, TotalBytes: m.TotalBytes, TotalSegments: m.TotalSegments,
			ReferredBytes: m.Referred().Bytes, DrainedMessages: m.DrainedMessages(), UnseenMessages: m.Unseen(), Lacks: m.Lacks,
		},
	}
	for _, q := range m.Queues {
		for _, segment := range q.Segments {
			summary.SegmentChecksums[segment.Key] = segment.Checksum
			if at := segment.StoredAt; at != nil && (summary.LastStoredAt == nil || at.Last > *summary.LastStoredAt) {
				summary.LastStoredAt = &at.Last
			}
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
