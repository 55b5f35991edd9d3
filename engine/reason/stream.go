package reason

// Why a stream was not read whole.
const (
	Replaced      Code = "replaced"
	RetentionGap  Code = "retention_gap"
	Undelivered   Code = "undelivered"
	StoppedEarly  Code = "stopped_early"
	NoReplica     Code = "no_replica"
	ReplicaBehind Code = "replica_behind"
)
