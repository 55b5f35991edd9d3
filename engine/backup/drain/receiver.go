package drain

import (
	"cmp"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/redelivery"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// receiver counts deliveries, and writes those that are not stored yet. They arrive on the
// connection's goroutine, so nothing here waits for the broker or for storage.
type receiver struct {
	queue   broker.Queue
	version broker.Version
	method  safety.Method
	tracker *redelivery.Tracker
	writer  *segment.Writer
	meter   *event.Meter
	// wake is sent when the answers reach wakeAfter.
	wake wait.Signal
	// head is nil unless the first window was seen over AMQP 1.0, and returned.
	head *head
	// takesUpTo, if set, is the last delivery to take over AMQP 1.0, which is used only because that message could not be returned.
	takesUpTo uint64

	mu        sync.Mutex
	state     progress
	wakeAfter uint64
	closed    bool
	// ended counts the deliveries in the windows that have ended.
	ended uint64
}

// progress is what a channel has had.
type progress struct {
	delivered, emptyGets uint64
	appended, bytes      int64
	// redelivered is the flag of the newest delivery.
	redelivered bool
	sawPriority bool
	// sawAMQP10 means that a record is in that encoding.
	sawAMQP10 bool
	// otherProtocol means that a message needs it, and that no later one is taken.
	otherProtocol bool
	// returns is the highest delivery count in the open window.
	returns int64
	// lastDelivery is the newest delivery that the broker would drop on its return.
	lastDelivery uint64
}

func (p progress) answers() uint64 { return p.delivered + p.emptyGets }

// arrival is a delivery over either protocol.
type arrival struct {
	*message.Message
	// original is stored in place of the delivery, unless it is nil.
	original *message.Message

	tag                      uint64
	redelivered, prioritized bool
	// needsOtherProtocol means that this protocol may not have delivered the message whole.
	needsOtherProtocol bool
	priority           uint8
	// failures is how often a quorum queue counts the message as returned.
	failures int64
}

func (r *receiver) onDelivery(d *amqp091.Delivery) {
	properties, _ := content.Parse(d.Properties)
	a := arrival{Message: &d.Message, tag: d.Tag, redelivered: d.Redelivered}
	if a.original, a.needsOtherProtocol = r.head.original(d.Tag, &d.Message); a.original == nil {
		a.needsOtherProtocol = a.needsOtherProtocol || r.version.SpeaksAMQP10() && codec.WasConverted(&properties)
	}
	a.priority, a.prioritized = properties.Octet(content.Priority)
	a.failures, _ = properties.Counter(content.DeliveryCountHeader)
	r.take(a)
}

func (r *receiver) onTransfer(d *amqp10.Delivery) {
	a := arrival{Message: &d.Message, tag: d.Tag, redelivered: d.Redelivered(r.queue.Type), needsOtherProtocol: d.Tag == r.takesUpTo}
	a.priority, a.prioritized = d.Priority()
	a.failures, _ = d.Counter(content.DeliveryCountHeader)
	r.take(a)
}

func (r *receiver) take(d arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.state
	if r.closed || p.otherProtocol {
		return
	}
	d.failures = r.countedFailures(d.failures, d.redelivered)
	isLast := r.isLastDelivery(d.failures)
	if p.otherProtocol = d.needsOtherProtocol; p.otherProtocol {
		r.wake.Send()
		if !isLast {
			return // The message goes back to the queue, with those after it.
		}
	}
	if isLast {
		p.lastDelivery = d.tag
	}
	p.delivered, p.redelivered, p.returns = d.tag, d.redelivered, max(p.returns, d.failures)
	p.bytes += int64(len(d.Exchange) + len(d.RoutingKey) + len(d.Properties) + len(d.Body))
	p.sawPriority = p.sawPriority || d.prioritized && int(d.priority) >= r.method.OvertakesFrom
	r.meter.Add(len(d.Body))
	if stored := r.tracker.Add(d.Message, d.redelivered); !stored {
		// After a failure no segment has this record, so its batch is never committed.
		record := capture.QueueMessage(cmp.Or(d.original, d.Message), time.Now().UnixMilli())
		_ = r.writer.Append(record)
		p.appended++
		p.sawAMQP10 = p.sawAMQP10 || record.Kind == message.FromAMQP10
	}
	r.wakeIfDue()
}

// countedFailures ignores a count that comes from the message's publisher.
func (r *receiver) countedFailures(count int64, redelivered bool) int64 {
	if r.queue.Type != config.Quorum || !redelivered {
		return 0
	}
	return count
}

func (r *receiver) isLastDelivery(failures int64) bool {
	return r.queue.Limited && failures >= r.queue.DeliveryLimit
}

func (r *receiver) onGetEmpty() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state.emptyGets++
	r.wakeIfDue()
}

func (r *receiver) wakeIfDue() {
	if r.state.answers() == r.wakeAfter {
		r.wake.Send()
	}
}

func (r *receiver) wakeAt(answers uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakeAfter = answers
}

func (r *receiver) progress() progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

// endWindow ends the open segment, and returns the deliveries since the last call.
func (r *receiver) endWindow() batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.delivered == r.ended {
		return batch{}
	}
	r.writer.EndSegment()
	r.meter.Flush()
	window := batch{windows: 1, through: r.state.delivered, records: r.state.appended, returns: r.state.returns}
	r.ended, r.state.returns = r.state.delivered, 0
	return window
}

func (r *receiver) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}
