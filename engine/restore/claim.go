package restore

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// claimPatience lets the broker notice that a killed run's connection is gone.
const claimPatience = 5 * time.Second

var errRunningElsewhere = errors.New("the same job is already running against this target; " +
	"wait for it, or, if its machine has died, a minute for the broker to notice")

// claim keeps the job from running on two machines at once, which the lock on
// its checkpoint cannot. The claim is an exclusive queue, so it ends with its
// connection however the process ends.
func (r *restore) claim(ctx context.Context) (release func(), err error) {
	conn, err := r.target.endpoint.Dial(ctx, r.transfers[0].Target.Vhost)
	if err != nil {
		return nil, err
	}
	name := ownName("running", r.journal.identity)
	for deadline := time.Now().Add(claimPatience); ; {
		err = conn.Do(ctx, func(ch *amqp.Channel) error {
			const durable, autoDelete, exclusive, noWait = false, false, true, false
			_, err := ch.QueueDeclare(name, durable, autoDelete, exclusive, noWait, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
			return err
		})
		if !errors.Is(err, broker.ErrExclusive) || time.Now().After(deadline) {
			break
		}
		time.Sleep(recountInterval)
	}
	switch {
	case err == nil:
		// An interrupted job does not wait for a goodbye from a broker that may be silent.
		stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopPatience, conn.Abort) })
		return func() { stop(); conn.Close() }, nil
	case errors.Is(err, broker.ErrExclusive):
		err = errRunningElsewhere
	case errors.Is(err, broker.ErrDenied), errors.Is(err, broker.ErrAborted):
		// A user who may only publish, or a vhost at its limit of queues.
		r.skip("whether the same job is running on another machine: " + err.Error())
		conn.Close()
		return func() {}, nil
	}
	conn.Close()
	return nil, err
}
