package amqp091

// The headers that a broker adds when it delivers a message.
const (
	DeliveryCountHeader = "x-delivery-count"
	AcquiredCountHeader = "x-acquired-count"
	StreamOffsetHeader  = "x-stream-offset"
)

func isCounter(name []byte) bool {
	return string(name) == DeliveryCountHeader || string(name) == AcquiredCountHeader || string(name) == StreamOffsetHeader
}

// Counter returns an integer header, and whether there is one.
func (p *Properties) Counter(name string) (int64, bool) {
	value, _ := p.Headers().Get(name)
	return value.Int()
}

// RemoveCounters drops the headers that a broker adds on delivery: published
// again, they would reach consumers as if they were the broker's. A table that
// held nothing else was added by the broker too, and is also removed.
//
// The remaining headers are built in scratch, which is returned for reuse.
func (p *Properties) RemoveCounters(scratch Table) Table {
	headers := p.Headers()
	scratch = headers.AppendWithout(scratch[:0], isCounter)
	switch len(scratch) {
	case len(headers):
	case 0:
		p.Remove(Headers)
	default:
		p.SetHeaders(scratch)
	}
	return scratch
}
