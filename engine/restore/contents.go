package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// readContents makes the part of the plan that needs no broker.
func (r *restore) readContents(ctx context.Context) error {
	manifest := r.backup.Manifest
	readable := true
	var document *definitions.Document
	if err := r.backup.Restorable(); err != nil {
		r.refuse("", err.Error(), "")
		readable = false
	} else if document, err = r.readDefinitions(ctx); err != nil {
		return err
	}

	r.prepared = topology.Prepare(document, manifest.Queues, r.settings)
	r.lacksDefinitions = r.settings.RestoreDefinitions && document == nil && manifest.Definitions != nil
	if !r.lacksDefinitions {
		r.adopt(r.prepared.Problems, r.prepared.Warnings)
	}
	if r.settings.RestoreDefinitions && document != nil {
		r.plan.Contents.Definitions = &r.prepared.Summary
	}
	r.selectQueues()
	r.checkUnrecorded()
	r.checkUnreadVhosts()
	r.checkLacks()
	r.warnOfUnseen()
	intact, err := r.checkObjects(ctx)
	if err != nil {
		return err
	}
	if r.readable = readable && intact; r.readable {
		if err := r.measureStraddlers(ctx); err != nil {
			return err
		}
		if r.job.Target != nil {
			r.prepared.LearnRings(ctx, r.backup, r.settings.SpoolDir)
		}
	}
	r.total()
	if r.readable {
		r.checkWindow()
	}
	return nil
}

func (r *restore) readDefinitions(ctx context.Context) (*definitions.Document, error) {
	if r.backup.Manifest.Definitions == nil {
		return nil, nil // A backup need not have definitions.
	}
	data, err := r.backup.Definitions(ctx)
	var document *definitions.Document
	if err == nil {
		document, err = definitions.Parse(data)
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && r.settings.RestoreDefinitions:
		r.refuse("restore.restore_definitions", "the backup's definitions cannot be read: "+err.Error(),
			"use another backup, or set restore_definitions: false and create_missing_queues: true")
	case err != nil:
		r.warn("the backup's definitions cannot be read: %v", err)
	}
	return document, nil
}

func (r *restore) selectQueues() {
	var skipped []QueueName
	for i := range r.backup.Manifest.Queues {
		queue := &r.backup.Manifest.Queues[i]
		if !r.prepared.Selects(queue.Vhost, queue.Name) {
			continue
		}
		t := newTransfer(queue, r.prepared.Mapping, r.window)
		// Only the broker can create such a queue, and its client has gone.
		unnamed := definitions.Reserved(t.Target.Name) && queue.MessageCount == 0
		if queue.Status == archive.Skipped || unnamed {
			skipped = append(skipped, t.Source)
			continue
		}
		r.checkCaptured(t)
		r.warnOfStreamCaveats(t)
		r.transfers = append(r.transfers, t)
	}
	slices.SortFunc(r.transfers, func(a, b *transfer) int {
		return cmp.Or(cmp.Compare(a.Source.Vhost, b.Source.Vhost), cmp.Compare(a.Source.Name, b.Source.Name))
	})
	r.warnOf(skipped, "these queues are left out, as they belonged to a client's connection")
}

// checkUnrecorded keeps a queue that the backup never read from passing for an
// empty one: definitions cover more than the queues that a backup selects.
func (r *restore) checkUnrecorded() {
	var unread []QueueName
	for _, key := range slices.SortedFunc(slices.Values(r.prepared.Unrecorded), definitions.Key.Compare) {
		queue := QueueName{Vhost: key.Vhost, Name: key.Name}
		if !r.settings.AllowPartial && slices.Contains(r.settings.Queues.Include, queue.Name) && !r.hasTransferFrom(queue.Name) {
			r.refuse("restore.allow_partial", fmt.Sprintf("the backup did not select queue %s, and has only its definition", queue),
				"use a backup that has its messages, or set allow_partial: true")
		} else {
			unread = append(unread, queue)
		}
	}
	r.warnOf(unread, "these queues get no messages, as the backup did not select them")
}

// checkUnreadVhosts keeps a restore of everything from passing without them.
func (r *restore) checkUnreadVhosts() {
	for _, vhost := range r.backup.Manifest.UnreadVhosts {
		omits := func(vhosts []string) bool { return len(vhosts) > 0 && !slices.Contains(vhosts, vhost.Name) }
		cause := fmt.Sprintf("the backup did not capture vhost %q", vhost.Name)
		switch {
		case omits(r.settings.Queues.Vhosts), omits(r.settings.DefinitionsSelection.Vhosts):
		case r.settings.AllowPartial:
			r.warn("%s", withRecordedReason(cause, vhost.Reason))
		default:
			r.refuse("restore.allow_partial", cause,
				withRecordedReason("set allow_partial: true to restore what it has, or name the others in restore.queues.vhosts", vhost.Reason))
		}
	}
}

func (r *restore) hasTransferFrom(name string) bool {
	return slices.ContainsFunc(r.transfers, func(t *transfer) bool { return t.Source.Name == name })
}

func (r *restore) checkCaptured(t *transfer) {
	if t.queue.Status == archive.Captured {
		return
	}
	cause := fmt.Sprintf("the backup did not capture queue %s whole", t.Source)
	if !r.settings.AllowPartial {
		r.refuse("restore.allow_partial", cause,
			withRecordedReason("set allow_partial: true to restore what it has, or leave the queue out with restore.queues.exclude", t.queue.Reason))
		return
	}
	r.warn("%s", withRecordedReason(cause, t.queue.Reason))
	t.note("the backup did not capture it whole")
}

// withRecordedReason puts a backup's reason last and unquoted, since it may end in a command to paste.
func withRecordedReason(text, recorded string) string {
	return text + ". The backup recorded this about its source: " + terminal.Escape(recorded)
}

// checkObjects reports whether every segment to restore is there, at its size.
func (r *restore) checkObjects(ctx context.Context) (bool, error) {
	var objects []archive.Object
	for _, t := range r.transfers {
		for _, p := range t.parts {
			objects = append(objects, p.Object)
		}
	}
	damages, err := r.backup.CheckObjects(ctx, objects)
	for _, damage := range damages {
		r.refuse("backup_id", damage.Error(), "")
	}
	return len(damages) == 0, err
}

func (r *restore) total() {
	contents := &r.plan.Contents
	contents.Queues = make([]Transfer, len(r.transfers))
	for i, t := range r.transfers {
		t.parts = slices.DeleteFunc(t.parts, func(p part) bool { return p.messages == 0 })
		for _, p := range t.parts {
			t.Messages += p.messages
		}
		t.OutsideWindow = t.queue.MessageCount - t.Messages
		contents.Queues[i] = t.Transfer
		contents.TotalMessages += t.Messages
	}
}
