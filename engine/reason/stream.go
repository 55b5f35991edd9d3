package reason

// Why a stream was not read whole.
const (
	Replaced      Code = "replaced"
	RetentionGap  Code = "retention_gap"
	Undelivered   Code = "undelivered"
	StoppedEarly  Code = "stopped_early"
	NoReplica     Code = "no_replica"
	ReplicaBehind Code = "replica_behind"
	// EndUnknown means that the end of the leader's copy could not be found.
	EndUnknown Code = "stream_end_unknown"
	// IdentityUnknown means that a resumed backup could not prove that it reads the same stream.
	IdentityUnknown Code = "stream_identity_unknown"
	// Converted means a fall-back to AMQP 0-9-1 on a broker that has the stream protocol.
	Converted Code = "stream_converted"
	// OffsetsUnread means that named consumers are attached, whose offsets AMQP 0-9-1 cannot read.
	OffsetsUnread Code = "stream_offsets_unread"
)
