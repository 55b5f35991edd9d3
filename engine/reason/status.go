package reason

// Why a check of the backups' status fails, besides [Misdated] and [Unreadable].
const (
	NoBackup Code = "no_backup"
	TooOld   Code = "too_old"
	// FallsShort means that a series' newest backup lacks something that its job did not accept.
	FallsShort Code = "falls_short"
	Damaged    Code = "damaged"
	// ShardMissing means that one shard of a set has a backup, and another has none.
	ShardMissing Code = "shard_missing"
)
