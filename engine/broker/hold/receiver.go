package hold

import (
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// receiver counts deliveries and passes them on. They arrive on the connection's
// goroutine, and everything else in a read happens on the caller's.
type receiver struct {
	queue   broker.Queue
	version broker.Version
	method  safety.Method
	visit   func(Delivery) error
	rescuer *rescuer
	// wake is sent when the count of answers reaches wakeAt, and when the read is stopped.
	wake wait.Signal

	mu     sync.Mutex
	state  progress
	wakeAt int64
	ended  bool
}

func (r *receiver) onDelivery(d *amqp091.Delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.state
	p.taken++
	p.bytes += int64(len(d.Body))
	p.lastTag, p.lastRedelivered = d.Tag, d.Redelivered

	properties, _ := content.Parse(d.Properties)
	var returns int64
	// On a first delivery, a count in the headers comes from the publisher.
	if p.isQuorum && d.Redelivered {
		returns = r.returnsIn(&properties)
	}
	switch {
	case r.rescuer.isCopy(&d.Message):
		p.copies++
	case p.isQuorum || p.taken <= p.limit():
		priority, _ := properties.Octet(content.Priority)
		p.sawPriority = p.sawPriority || int(priority) >= r.method.OvertakesFrom
		if !r.ended && p.stopped == nil {
			p.stopped = r.visit(Delivery{Message: &d.Message, Returns: returns})
			if p.stopped != nil {
				r.wake.Send()
			}
		}
	}
	// Even where a nack is not counted, the broker drops a message whose count is past the limit.
	if r.queue.Limited && returns >= r.queue.DeliveryLimit {
		r.rescuer.save(d.Receipt, &d.Message)
	}
	if p.answers() == r.wakeAt {
		r.wake.Send()
	}
}

func (r *receiver) returnsIn(properties *content.Properties) int64 {
	failed, _ := properties.Counter(content.DeliveryCountHeader)
	// From 4.3 a second header counts every return, and the first is left out while it is 0.
	all, hasAll := properties.Counter(content.AcquiredCountHeader)
	switch {
	case !hasAll || !r.version.AtLeast(4, 3):
		return failed
	case !r.method.OnlyFailuresCount:
		return all
	case failed > all:
		return 0
	default:
		return failed
	}
}

func (r *receiver) onGetEmpty() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.emptyGets++; r.state.answers() == r.wakeAt {
		r.wake.Send()
	}
}

// stop ends the calls to visit. A nil cause means that the read is over, and later causes are ignored.
func (r *receiver) stop(cause error) {
	r.locked(func() {
		if !r.ended && r.state.stopped == nil {
			r.state.stopped = cause
		}
		r.ended = r.ended || cause == nil
	})
	r.wake.Send()
}

func (r *receiver) setWakeAt(answers int64)          { r.locked(func() { r.wakeAt = answers }) }
func (r *receiver) setTarget(messages int64)         { r.locked(func() { r.state.target = messages }) }
func (r *receiver) setStart(state broker.QueueState) { r.locked(func() { r.state.start = state }) }

func (r *receiver) progress() progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *receiver) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}
