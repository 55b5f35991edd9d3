// Package hold is being moved here.
package hold

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
)

type Delivery = amqp091.Delivery
type Options = amqp091.ReadOptions
type Result = amqp091.Reading

var ErrAbandoned, ErrOvertaken, ErrStalled = amqp091.ErrAbandoned, amqp091.ErrOvertaken, amqp091.ErrStalled

func Read(ctx context.Context, c *amqp091.Conn, q broker.Queue, state broker.QueueState, options Options, visit func(Delivery) error) (Result, error) {
	return c.ReadQueue(ctx, q, state, options, visit)
}
func CheckRescue(ctx context.Context, c *amqp091.Conn, queue string) error {
	return c.CheckRescue(ctx, queue)
}
