package reason

// Why a backup stays although no keep rule keeps it.
const (
	NewestComplete Code = "newest_complete"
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
