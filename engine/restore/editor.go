package restore

import (
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/content"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// editor turns records into the messages to publish, in buffers that it reuses.
// A message that needs no change keeps its bytes.
type editor struct {
	source     []byte
	dropUserID bool
	counts     *Delivery
	// lost is all that converting stream entries has cost.
	lost amqp10.Loss

	message    broker.Message
	properties content.Properties
	headers    content.Table
	encoded    []byte
}

func (r *restore) newEditor(t *transfer, counts *Delivery) *editor {
	return &editor{source: []byte(t.Source.Name), dropUserID: r.settings.UserID == config.UserIDDrop, counts: counts}
}

// load sets message and properties, which borrow from the record.
func (e *editor) load(record *archive.Record) (err error) {
	if record.Kind == archive.StreamRecord {
		e.convert(record.Body)
	} else {
		e.message = broker.Message{Exchange: record.Exchange, RoutingKey: record.RoutingKey, Properties: record.Properties, Body: record.Body}
	}
	if e.properties, err = content.Parse(e.message.Properties); err != nil {
		return err
	}
	size := len(e.properties.Headers())
	e.headers = e.properties.RemoveCounters(e.headers)
	edited := len(e.properties.Headers()) != size
	if edited {
		e.counts.CountersRemoved++
	}
	if e.dropUserID && e.properties.Has(content.UserID) {
		e.properties.Remove(content.UserID)
		e.counts.UserIDsDropped++
		edited = true
	}
	if edited {
		e.encoded = e.properties.Append(e.encoded[:0])
		e.message.Properties = e.encoded
	}
	return nil
}

func (e *editor) convert(entry []byte) {
	m := amqp10.ToAMQP091(entry)
	if !m.Routed {
		m.RoutingKey = e.source
	}
	e.message = broker.Message{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body}
	e.lost |= m.Lost
	e.counts.Converted++
}
