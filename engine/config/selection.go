package config

// QueueType is a kind of RabbitMQ queue.
type QueueType string

// The queue types that can be backed up.
const (
	Classic QueueType = "classic"
	Quorum  QueueType = "quorum"
	Stream  QueueType = "stream"
)

// Selection picks queues. An empty list means no restriction.
type Selection struct {
	Include     []string    `json:"include,omitempty"      doc:"Queue names to include; * and ? are wildcards."`
	Exclude     []string    `json:"exclude,omitempty"      doc:"Queue names to leave out, applied after include."`
	Vhosts      []string    `json:"vhosts,omitempty"       doc:"Virtual hosts to include."`
	Types       []QueueType `json:"types,omitempty"        doc:"Queue types to include: classic, quorum, stream."`
	MinMessages int64       `json:"min_messages,omitempty" doc:"Leave out queues with fewer messages than this."`
}
