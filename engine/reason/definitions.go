package reason

// What a backup lacks besides the messages of its queues.
const (
	DefinitionsMissing Code = "definitions_missing"
	// BindingUncertain is a binding that may route other messages after a restore.
	BindingUncertain Code = "binding_uncertain"
)

// What no client can read. These are warnings: no backup could do better.
const (
	ArgumentAsText   Code = "argument_as_text"
	RetainedMessages Code = "retained_messages"
	ExchangeState    Code = "exchange_state"
)
