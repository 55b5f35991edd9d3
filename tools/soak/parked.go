package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// parkedLifetime is how many cycles a parked queue lasts: twice the reads that would empty it.
const parkedLifetime = 2 * defaultLimit

// A parkedQueue is a quorum queue that nobody consumes, and that is backed up in every cycle. It
// has a vhost and a job to itself, because it is often refused, and its backup is then partial.
type parkedQueue struct {
	queue      *queue
	firstCycle int
	limit      deliveryLimit
	folder     string
	// order is that in which its messages were last seen, or nil if a read may have moved them.
	order []int

	latest     *backup
	conditions []string
}

func createParkedQueue(ctx context.Context, r *rig, random *rand.Rand, number int) (*parkedQueue, error) {
	q := &queue{
		broker: r.broker(), vhost: fmt.Sprint("parked-", number), name: "parked", queueType: testbed.Quorum,
		depth: 50 + random.IntN(200), size: 500 + random.IntN(1000), salt: random.Uint64(), routed: true,
	}
	if err := r.createVHost(ctx, q.vhost); err != nil {
		return nil, err
	}
	return &parkedQueue{queue: q, firstCycle: number, limit: deliveryLimit{value: defaultLimit}, order: upTo(q.depth)}, q.create(ctx)
}

// backUp may change the delivery limit and the storage folder, and then takes one backup.
func (p *parkedQueue) backUp(ctx context.Context, x *executor, random *rand.Rand, number int) error {
	q := p.queue
	change, err := p.limit.change(ctx, random, q, number-p.firstCycle)
	if err != nil {
		return err
	}
	b := p.drawBackup(random, number)
	p.latest = b
	if err := b.run(ctx, x); err != nil {
		return err
	}
	e := b.manifest.entry(q.name)
	p.conditions = append(b.conditions(), "delivery limit "+string(change))
	if b.folder != p.folder {
		p.conditions, p.folder = append(p.conditions, "storage folder changed"), b.folder
	}
	if e.UnchangedSince != "" {
		p.conditions = append(p.conditions, "unchanged, and not read")
	}
	if e.Republished > 0 {
		p.conditions = append(p.conditions, "messages on their last delivery")
	}
	if err := p.limit.record(b, q); err != nil {
		return err
	}
	return p.checkCopy(ctx, x, b)
}

func (p *parkedQueue) drawBackup(random *rand.Rand, number int) *backup {
	vhost := p.queue.vhost
	b := &backup{
		vhost: vhost, id: fmt.Sprint("cycle-", number), queues: []*queue{p.queue}, tuning: drawTuning(random),
		folder:   vhost + "/" + pick(random, "usual", "usual", "usual", "other", fmt.Sprint("new-", number)),
		readOnly: drawReadOnly(random), fault: drawFault(random, parkedFaults), management: drawManagementFault(random),
		limitCodes: p.limit.refusals(),
	}
	if b.fault.link == streamLink {
		b.fault.link = amqpLink
	}
	return b
}

// checkCopy compares a complete backup with the queue. It is also the only look at the queue's
// order that costs no delivery.
func (p *parkedQueue) checkCopy(ctx context.Context, x *executor, b *backup) error {
	e := b.manifest.entry(p.queue.name)
	if b.fault.abrupt() {
		p.order = nil
	}
	if e.Status == complete {
		got, err := p.export(ctx, x, b)
		if err == nil {
			err = p.compare(got)
		}
		if err != nil {
			return fmt.Errorf("the parked queue's backup: %w", err)
		}
		p.order = got
	}
	if e.Republished > 0 && e.Republished < p.queue.depth {
		p.order = nil
	}
	return nil
}

func (p *parkedQueue) export(ctx context.Context, x *executor, b *backup) (numbers []int, err error) {
	lines, err := x.output(ctx, b.settings(x.rig), "export")
	if err != nil {
		return nil, err
	}
	for decoder := json.NewDecoder(bytes.NewReader(lines)); ; {
		var m struct {
			RoutingKey string `json:"routing_key"`
			Body       []byte `json:"body_base64"`
			Properties struct {
				MessageID string `json:"message_id"`
				Headers   struct{ N struct{ Value int64 } }
			}
		}
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return numbers, nil
		} else if err != nil {
			return nil, err
		}
		numbers = append(numbers, p.queue.number(amqp.Delivery{
			RoutingKey: m.RoutingKey, Body: m.Body, MessageId: m.Properties.MessageID, Headers: amqp.Table{"n": m.Properties.Headers.N.Value},
		}))
	}
}

func (p *parkedQueue) compare(got []int) error {
	if _, err := (expectation{required: upTo(p.queue.depth), published: p.queue.depth}).account(got); err != nil {
		return err
	}
	if p.order != nil && !slices.Equal(got, p.order) {
		return fmt.Errorf("the order changed from %v to %v", p.order, got)
	}
	return nil
}

// retire empties the queue, which must still have every message, and deletes its vhost.
func (p *parkedQueue) retire(ctx context.Context) error {
	got, err := p.queue.drain(ctx)
	if err == nil {
		err = p.compare(got)
	}
	if err != nil {
		return fmt.Errorf("the parked queue: %w", err)
	}
	return p.queue.broker.Call(ctx, http.MethodDelete, testbed.Path("vhosts", p.queue.vhost), nil, nil)
}

func (p *parkedQueue) addTo(s *summary) {
	s.parked.add(p.latest.manifest.outcome(), p.latest.manifest.messages(), p.conditions)
}

func (p *parkedQueue) String() string { return fmt.Sprintf("backup %s; %s", p.latest, &p.limit) }
