package records

import (
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// Editor turns records into the messages to publish, in buffers that it reuses.
// A message that needs no change keeps its bytes.
type Editor struct {
	Message    message.Message
	Properties content.Properties

	// The counts are of the messages that were changed in each way.
	CountersRemoved, UserIDsDropped, Converted int64
	// Lost is all that converting stream entries has cost.
	Lost amqp10.Loss

	source     []byte
	dropUserID bool
	headers    content.Table
	encoded    []byte
}

// NewEditor returns an editor of the queue's records.
func (s Source) NewEditor(q *plan.Queue) *Editor {
	return &Editor{source: []byte(q.Source.Name), dropUserID: s.dropUserID}
}

// Load sets Message and Properties, which borrow from the record.
func (e *Editor) Load(record *message.Message) (err error) {
	if record.Kind == message.FromStream {
		e.convert(record.Body)
	} else {
		e.Message = *record
	}
	if e.Properties, err = content.Parse(e.Message.Properties); err != nil {
		return err
	}
	size := len(e.Properties.Headers())
	e.headers = e.Properties.RemoveCounters(e.headers)
	edited := len(e.Properties.Headers()) != size
	if edited {
		e.CountersRemoved++
	}
	if e.dropUserID && e.Properties.Has(content.UserID) {
		e.Properties.Remove(content.UserID)
		e.UserIDsDropped++
		edited = true
	}
	if edited {
		e.encoded = e.Properties.Append(e.encoded[:0])
		e.Message.Properties = e.encoded
	}
	return nil
}

func (e *Editor) convert(entry []byte) {
	m := amqp10.ToAMQP091(entry)
	if !m.Routed {
		m.RoutingKey = e.source
	}
	e.Message = m.Message
	e.Lost |= m.Lost
	e.Converted++
}
