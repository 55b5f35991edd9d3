package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// exitCodes are the executor's for a backup that leaves a manifest.
var exitCodes = map[int]outcome{0: complete, 3: partial}

// A backup is one run of a backup job, with what was drawn for it.
type backup struct {
	vhost, folder, id string
	queues            []*queue
	tuning            testbed.Settings
	readOnly          bool
	fault             *fault
	management        managementFault
	// limitCodes are the refusals that the queues' delivery limits may explain.
	limitCodes []string

	manifest *manifest
}

// run takes the backup, waits for the source to have its messages back, and judges the manifest.
func (b *backup) run(ctx context.Context, x *executor) error {
	x.rig.management.SetRule(b.management.rule())
	code, err := x.execute(ctx, job{verb: "backup", flow: proxy.ToClient, queues: b.queues, settings: b.settings(x.rig)}, b.fault)
	x.rig.management.SetRule(nil)
	if err != nil {
		return err
	}
	for _, q := range b.queues {
		if err := q.awaitReturn(ctx); err != nil {
			return fmt.Errorf("source: %w", err)
		}
	}
	if err := b.readManifest(ctx, x.rig); err != nil {
		return err
	}
	if err := b.judge(code); err != nil {
		return fmt.Errorf("the backup of %s, %s: %w", b.vhost, b, err)
	}
	return nil
}

func (b *backup) settings(r *rig) testbed.Settings {
	user := administrator
	if b.readOnly {
		user = readOnlyUser
	}
	source := r.brokerSettings(user, b.vhost)
	source["queues"] = testbed.Settings{"vhosts": []string{b.vhost}}
	return testbed.Settings{
		"mode": "backup", "backup_id": b.id, "source": source, "storage": r.storageSettings(b.folder), "backup": b.tuning,
		"offset_storage": testbed.Settings{"db_path": b.vhost + ".db"},
	}
}

func (b *backup) readManifest(ctx context.Context, r *rig) error {
	text, err := s3bed.Get(ctx, s3bed.Client(r.minio), r.bucket, b.folder+"/"+b.id+"/manifest.json")
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(text, &b.manifest)
}

func (b *backup) judge(code int) error {
	claimed, finished := exitCodes[code]
	switch {
	case finished && claimed != b.manifest.outcome():
		return fmt.Errorf("it exited with %d", code)
	case !finished && !b.disturbed():
		return fmt.Errorf("nothing was drawn that explains exit code %d", code)
	case b.manifest == nil:
		return nil
	default:
		return b.manifest.judge(b.queues, b.excuses())
	}
}

func (b *backup) disturbed() bool { return !b.fault.harmless() || b.management.hits > 0 }

func (b *backup) excuses() excuses {
	allowed := excuses{disturbed: b.disturbed(), byQueue: map[string][]string{}}
	for _, q := range b.queues {
		var codes []string
		if b.readOnly && (q.queueType == testbed.Quorum || q.hasConsumer()) {
			codes = append(codes, "no_lock")
		}
		if q.clients == urgentPublisher {
			codes = append(codes, "overtaken")
		}
		allowed.byQueue[q.name] = append(codes, b.limitCodes...)
	}
	return allowed
}

// conditions names what the run met, as rows of the summary.
func (b *backup) conditions() []string {
	names := b.fault.conditions()
	if b.management.hits > 0 {
		names = append(names, "management API gave "+string(b.management.kind))
	}
	if b.readOnly {
		names = append(names, "read-only user")
	}
	for _, q := range b.queues {
		names = append(names, q.conditions()...)
	}
	return names
}

func (b *backup) String() string {
	text := string(b.manifest.outcome())
	if codes := b.manifest.codes(); len(codes) > 0 {
		text += fmt.Sprint(" ", codes)
	}
	text += " " + b.fault.String()
	if b.management.hits > 0 {
		text += fmt.Sprintf(", given %s %d times", b.management.kind, b.management.hits)
	}
	if b.readOnly {
		text += ", as a read-only user"
	}
	return text
}
