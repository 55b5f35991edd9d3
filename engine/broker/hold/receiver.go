package hold

import (
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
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

// arrival is a delivery over either protocol.
type arrival struct {
	Delivery
	receipt

	priority uint8
}

func (r *receiver) onDelivery(d *amqp091.Delivery) {
	properties, _ := content.Parse(d.Properties)
	a := arrival{Delivery: Delivery{Message: &d.Message, Redelivered: d.Redelivered}, receipt: receipt{d.Channel, d.Tag}}
	a.priority, _ = properties.Octet(content.Priority)
	a.Converted = r.version.SpeaksAMQP10() && codec.WasConverted(&properties)
	// On a first delivery, a count in the headers comes from the publisher.
	if r.queue.Type == config.Quorum && d.Redelivered {
		a.Returns = r.returnsIn(properties.Counter)
	}
	r.take(a)
}

func (r *receiver) onTransfer(on channel, d *amqp10.Delivery) {
	a := arrival{Delivery: Delivery{Message: &d.Message}, receipt: receipt{on, d.Tag}}
	a.priority, _ = d.Priority()
	if a.Redelivered = d.Redelivered(r.queue.Type); r.queue.Type == config.Quorum && a.Redelivered {
		a.Returns = r.returnsIn(d.Counter)
	}
	r.take(a)
}

func (r *receiver) take(a arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.state
	if p.taken++; a.Redelivered && p.returned == p.taken-1 {
		p.returned++
	}
	p.bytes += int64(len(a.Body))
	p.lastTag, p.lastRedelivered = a.tag, a.Redelivered

	switch {
	case r.rescuer.isCopy(a.Message):
		p.copies++
	case p.isQuorum || p.taken <= p.limit():
		p.sawPriority = p.sawPriority || int(a.priority) >= r.method.OvertakesFrom
		if !r.ended && p.stopped == nil {
			p.stopped = r.visit(a.Delivery)
			if p.stopped != nil {
				r.wake.Send()
			}
		}
	}
	// Even where a nack is not counted, the broker drops a message whose count is past the limit.
	if r.queue.Limited && a.Returns >= r.queue.DeliveryLimit {
		r.rescuer.save(a.receipt, a.Message)
	}
	if p.answers() == r.wakeAt {
		r.wake.Send()
	}
}

func (r *receiver) returnsIn(counter func(name string) (int64, bool)) int64 {
	failed, _ := counter(content.DeliveryCountHeader)
	// From 4.3 a second header counts every return, and the first is left out while it is 0.
	all, hasAll := counter(content.AcquiredCountHeader)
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
func (r *receiver) addAsked(messages int64)          { r.locked(func() { r.state.asked += messages }) }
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
