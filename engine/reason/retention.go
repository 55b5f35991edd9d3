package reason

// Why a backup stays although no keep rule keeps it.
const (
	NewestComplete Code = "newest_complete"
	// NewestAccepted is newer than any complete backup, and lacks only queues that its job accepted.
	NewestAccepted Code = "newest_accepted"
	// LastCopy holds a queue, or definitions, that no newer backup has in full.
	LastCopy Code = "last_copy"
	InUse    Code = "in_use"
	// Misdated means that a wrong clock hides which backup is the newest.
	Misdated     Code = "misdated"
	Running      Code = "running"
	Unfinished   Code = "unfinished"
	Unreadable   Code = "unreadable"
	OriginalTool Code = "original_tool"
)
