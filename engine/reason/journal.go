package reason

// Why the journal may lack messages that arrived in a span of time.
const (
	// DefaultExchange is traffic that no binding can see.
	DefaultExchange Code = "default_exchange"
	// UnknownAddress is an AMQP 1.0 client of which the broker does not show where it sends.
	UnknownAddress Code = "unknown_address"
	// Bypassed means that the queue counted messages which its companion did not.
	Bypassed Code = "bypassed"
	// Uncounted means that the broker had no counters by which to rule out DefaultExchange and Bypassed.
	Uncounted Code = "uncounted"
	// Unbound is the time for which the queue had a binding that its companion lacked.
	Unbound          Code = "unbound"
	CompanionMissing Code = "companion_missing"
	// CompanionShared means that another consumer was attached to the companion.
	CompanionShared Code = "companion_shared"
	Overflow        Code = "overflow"
	Expired         Code = "expired"
	// Undeliverable is a message that the broker cannot deliver over either protocol.
	Undeliverable Code = "undeliverable"
)
