package topology

import (
	"bytes"
	"encoding/json"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// RecordedQueue returns the definition of a queue as a manifest records it.
func RecordedQueue(q *archive.Queue) definitions.Queue {
	return definitions.Queue{
		Vhost: q.Vhost, Name: q.Name, Type: q.QueueType,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: decodeArguments(q.Arguments),
	}
}

func decodeArguments(raw map[string]json.RawMessage) definitions.Table {
	arguments := definitions.Table{}
	for name, text := range raw {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		var value any
		// The manifest was JSON, so each part of it is.
		_ = decoder.Decode(&value)
		arguments[name] = value
	}
	return arguments
}
