package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

const exitPartial = 3

// A manifest is what the checker needs of a backup's claims.
type manifest struct {
	ID     string `json:"backup_id"`
	Status string `json:"status"`
	Queues []struct {
		Name  string `json:"name"`
		Count int    `json:"message_count"`
	} `json:"queues"`
}

func (m *manifest) complete() bool { return m != nil && m.Status == "complete" }

func (m *manifest) count(queue string) (count int) {
	for _, q := range m.Queues {
		if q.Name == queue {
			count += q.Count
		}
	}
	return count
}

// backUp gives the job one more run after a fault, as an operator would: under the same id to
// resume it, or under a new one if it finished as partial.
func (c *cycle) backUp(ctx context.Context) error {
	c.application = startApplication(ctx, c.live)
	defer c.application.stop()

	id := "first"
	if err := c.tryBackup(ctx, id, c.backupFault); err != nil || c.manifest.complete() {
		return err
	}
	if c.manifest != nil {
		id = "second"
	}
	return c.tryBackup(ctx, id, &fault{kind: noFault})
}

func (c *cycle) tryBackup(ctx context.Context, id string, f *fault) error {
	source := c.brokerSettings()
	source["queues"] = testbed.Settings{"vhosts": []string{c.vhost}}
	code, err := c.execute(ctx, job{verb: "backup", flow: proxy.ToClient, settings: testbed.Settings{
		"mode": "backup", "backup_id": id, "source": source, "storage": c.storageSettings(c.vhost), "backup": c.tuning,
		"offset_storage": testbed.Settings{"db_path": "backup.db"},
	}}, f)
	if err != nil {
		return err
	}
	for _, q := range c.parked {
		if err := q.settle(ctx, q.depth); err != nil {
			return fmt.Errorf("source: %w", err)
		}
	}
	if c.manifest, err = c.readManifest(ctx, id); err != nil {
		return err
	}
	switch {
	case code == 0 && !c.manifest.complete():
		return errors.New("the backup exited with 0 but left no complete manifest")
	case code == exitPartial && (c.manifest == nil || c.manifest.complete()):
		return errors.New("the backup exited as partial but left no partial manifest")
	case code != 0 && f.harmless():
		return fmt.Errorf("the backup %s exited with %d", f, code)
	}
	return nil
}

// readManifest returns nil if the backup has none.
func (c *cycle) readManifest(ctx context.Context, id string) (m *manifest, err error) {
	text, err := s3bed.Get(ctx, s3bed.Client(c.minio), c.bucket, c.vhost+"/"+id+"/manifest.json")
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, nil
	}
	return m, err
}

// keepsOrder reports whether the backup had to leave q in order. A quorum queue rotates when a
// read of it is cut short, and live traffic has no one order.
func (c *cycle) keepsOrder(q *queue) bool {
	return q != c.live && (q.queueType != testbed.Quorum || !c.backupFault.abrupt())
}

// checkSource empties the source, which must have kept all that the application did not take.
func (c *cycle) checkSource(ctx context.Context) error {
	for _, q := range c.queues() {
		got, err := q.drain(ctx)
		if err != nil {
			return err
		}
		want := expectation{required: upTo(q.depth), published: q.depth, ordered: c.keepsOrder(q)}
		if q == c.live {
			got = slices.Concat(c.application.received, got)
			want.required, want.published, want.duplicates = c.application.confirmed, c.application.next, c.redeliveries()
		}
		if _, err := want.account(got); err != nil {
			return fmt.Errorf("source queue %s: %w", q.name, err)
		}
	}
	return nil
}

// redeliveries is how many messages the application may see twice: those whose acknowledgement
// its own disconnection lost, or any number if a node died with acknowledgements unwritten.
func (c *cycle) redeliveries() int {
	if c.backupFault.struck && c.backupFault.kind == killNode {
		return math.MaxInt
	}
	return applicationPrefetch
}
