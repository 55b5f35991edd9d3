package reason

// Code names a cause. Codes are stored in manifests, so none is ever renamed or reused.
type Code string

// Why a queue or stream was not read, or not to its end.
const (
	Exclusive       Code = "exclusive"
	Deleted         Code = "deleted"
	UnusableName    Code = "unusable_name"
	UnknownType     Code = "unknown_type"
	Denied          Code = "denied"
	Unavailable     Code = "unavailable"
	Aborted         Code = "aborted"
	Stalled         Code = "stalled"
	Overtaken       Code = "overtaken"
	Unreconciled    Code = "unreconciled"
	HeldByBackup    Code = "held_by_backup"
	MessagesDropped Code = "messages_dropped"
	// QueueConverted means that the messages are all there, but not in the protocol in which they were published.
	QueueConverted Code = "queue_converted"
	// BothProtocols means that the messages are all there, but neither protocol has every one whole.
	BothProtocols Code = "both_protocols"
)

// Why reading a queue would harm it, or the broker.
const (
	SingleActiveConsumer Code = "single_active_consumer"
	NoLock               Code = "no_lock"
	NoRescue             Code = "no_rescue"
	LimitUnknown         Code = "delivery_limit_unknown"
	LimitTooLow          Code = "delivery_limit_too_low"
	LimitHalfUsed        Code = "delivery_limit_half_used"
	DelayedRetry         Code = "delayed_retry"
	ConsumerTimeout      Code = "consumer_timeout"
	MessageTTL           Code = "message_ttl"
	MaxLength            Code = "max_length"
	BrokerMemory         Code = "broker_memory"
	SpoolSpace           Code = "spool_space"
)

// Why messages that the broker counts could not be read.
const (
	WithConsumers Code = "with_consumers"
	Delayed       Code = "delayed"
	DeadLettering Code = "dead_lettering"
	Unaccounted   Code = "unaccounted"
)

// What a read did to its source.
const (
	Republished Code = "republished"
	Reordered   Code = "reordered"
	MemoryAlarm Code = "memory_alarm"
)
