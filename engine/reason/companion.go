package reason

// Why a queue cannot be journaled. [Denied] and [Unavailable] are reasons too.
const (
	JournalRelease        Code = "journal_release"
	JournalQueueType      Code = "journal_queue_type"
	JournalTemporaryQueue Code = "journal_temporary_queue"
	JournalNoBinding      Code = "journal_no_binding"
	JournalExchange       Code = "journal_exchange"
	JournalBinding        Code = "journal_binding"
	JournalPolicy         Code = "journal_policy"
	JournalQueueLimit     Code = "journal_queue_limit"
	JournalReplicas       Code = "journal_replicas"
)

// JournalBypassed means that a route feeds a journaled queue without passing any binding.
const JournalBypassed Code = "journal_bypassed"
