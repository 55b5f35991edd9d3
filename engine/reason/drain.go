package reason

// What concerns a backup that drains queues.
const (
	// Draining is the reason of a queue whose drain has not ended.
	Draining Code = "draining"
	// OnlyCopy keeps a backup whose messages were removed from their queues.
	OnlyCopy Code = "only_copy"
)
