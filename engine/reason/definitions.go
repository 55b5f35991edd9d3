package reason

// What a backup lacks besides the messages of its queues.
const (
	DefinitionsMissing Code = "definitions_missing"
)
