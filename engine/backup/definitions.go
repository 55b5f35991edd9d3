package backup

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// saveDefinitions stores the broker's present definitions, and names what no
// client can read.
func (r *run) saveDefinitions(ctx context.Context) error {
	document, err := r.readDefinitions(ctx)
	if err != nil {
		return err
	}
	return r.storeDefinitions(ctx, document)
}

// reconcileDefinitions makes sure that the stored definitions have every
// captured queue, and returns what the backup lacks. The rest was compared with
// a second route when it was read, so it usually makes no request.
func (r *run) reconcileDefinitions(ctx context.Context) ([]reason.Reason, error) {
	if !r.job.Backup.IncludeDefinitions {
		return nil, nil
	}
	r.mu.Lock()
	text, captured := r.definitionsJSON, capturedQueues(r.entries)
	r.mu.Unlock()
	stored, err := definitions.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("read the stored definitions: %w", err)
	}
	undefined := stored.Undefined(captured)
	if len(undefined) == 0 {
		return r.judgeUncertainBindings(stored, captured), nil
	}

	present, err := r.readDefinitions(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var lacks []reason.Reason
	if err != nil {
		// The messages are worth more than the bindings, so the backup is still written.
		present = stored
		lacks = append(lacks, reason.DefinitionsMissing.Because(
			"the definitions lack the bindings of %s and of any other queue that was declared during the backup, "+
				"and reading them again failed: %v. Take another backup", undefined[0].Key(), err))
	}
	whole := present.Defining(captured, stored)
	return append(lacks, r.judgeUncertainBindings(whole, captured)...), r.storeDefinitions(ctx, whole)
}

// judgeUncertainBindings returns the bindings of unknown argument types that make
// the backup partial. It only warns of those to a queue that the backup leaves out.
func (r *run) judgeUncertainBindings(document *definitions.Document, captured []definitions.Queue) []reason.Reason {
	isCaptured := make(map[definitions.Key]bool, len(captured))
	for _, q := range captured {
		isCaptured[q.Key()] = true
	}
	for _, binding := range document.UncertainBindingsTo(func(to definitions.Key) bool { return to.Kind == definitions.KindQueue && !isCaptured[to] }) {
		r.warn(binding.Text)
	}
	lacks := document.UncertainBindingsTo(func(to definitions.Key) bool { return isCaptured[to] })
	for i := range lacks {
		lacks[i].Text += ". If the backup's queue selection excludes this queue, this is only a warning"
	}
	return append(lacks, document.UncertainBindingsTo(func(to definitions.Key) bool { return to.Kind == definitions.KindExchange })...)
}

// readDefinitions returns an empty document if the job does not include them.
func (r *run) readDefinitions(ctx context.Context) (*definitions.Document, error) {
	client, document := r.endpoint.Management, &definitions.Document{}
	if r.job.Backup.IncludeDefinitions {
		exported, notes, err := client.ExportDefinitions(ctx, r.job.Source.Queues.Vhosts)
		if err == nil {
			document, err = definitions.Parse(exported)
		}
		if err != nil {
			return nil, fmt.Errorf("export definitions: %w", err)
		}
		for _, note := range notes {
			r.warn(note)
		}
	}

	switch mqtt, err := client.ServesMQTT(ctx); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		r.warn(fmt.Sprintf("if the source serves MQTT, its retained messages are not in the backup. Asking whether it does failed: %v", err))
	case mqtt:
		document = document.ServingMQTT()
	}
	for _, unreadable := range document.Unreadable() {
		r.warn(unreadable.Text)
	}
	return document, nil
}

func (r *run) storeDefinitions(ctx context.Context, document *definitions.Document) error {
	if !r.job.Backup.IncludeDefinitions {
		return nil
	}
	text, err := document.JSON()
	if err != nil {
		return fmt.Errorf("encode the definitions: %w", err)
	}
	stored, err := r.draft.PutDefinitions(ctx, text)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.definitions, r.definitionsJSON = stored, text
	return nil
}

// capturedQueues returns the queues that a restore could bring back, as they were read.
func capturedQueues(entries []manifest.Queue) []definitions.Queue {
	var queues []definitions.Queue
	for _, q := range entries {
		if q.Status != manifest.Skipped {
			queues = append(queues, definitions.Queue{
				Vhost: q.Vhost, Name: q.Name, Type: q.QueueType,
				Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: definitions.TableOf(q.Arguments),
			})
		}
	}
	return queues
}
