package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// definitionsStore reads the broker's definitions into a backup. Only update may be called during another call.
type definitionsStore struct {
	client     *management.Client
	draft      *archive.Draft
	warn, note func(string)
	// included is backup.include_definitions.
	included bool
	vhosts   []string
	// continuous is true of a job that goes on updating the definitions. clusterID is its source's, if that can be read.
	continuous bool
	clusterID  string

	// saving orders the updates of the streams and the journal.
	saving sync.Mutex
	object atomic.Pointer[manifest.Object]
	// text is the object's JSON, which storage may hold encrypted.
	text []byte
}

// save stores the broker's present definitions, and notes what no client can read.
func (d *definitionsStore) save(ctx context.Context) error {
	document, err := d.read(ctx)
	if err != nil {
		return err
	}
	return d.store(ctx, document)
}

// update stores the definitions again if they have changed. A queue that the manifest
// has and the broker has lost keeps its routes, for a restore of an earlier moment.
func (d *definitionsStore) update(ctx context.Context, m *manifest.Manifest) error {
	if !d.included {
		return nil
	}
	d.saving.Lock()
	defer d.saving.Unlock()
	present, err := d.read(ctx)
	if err != nil {
		return err
	}
	if d.clusterID != "" {
		// An empty broker at a lost one's address must not replace what its recovery needs.
		if id, err := d.client.ClusterID(ctx); err != nil {
			return fmt.Errorf("read the cluster's id: %w", err)
		} else if id != d.clusterID {
			return errors.New("another cluster now answers at the source's address. Stop the job, and give it a new backup_id")
		}
	}
	stored, err := definitions.Parse(d.text)
	if err != nil {
		return fmt.Errorf("read the stored definitions: %w", err)
	}
	lost := map[definitions.Key]definitions.Queue{}
	before, now := stored.Topology(), present.Topology()
	keep := func(vhost, name string) {
		if q, found := before.Queue(vhost, name); found && !now.Has(q.Key()) {
			lost[q.Key()] = q
		}
	}
	for _, q := range m.Queues {
		if q.Status != manifest.Skipped {
			keep(q.Vhost, q.Name)
		}
	}
	if m.Journal != nil {
		for _, q := range m.Journal.Queues {
			keep(q.Vhost, q.Name)
		}
	}
	if len(lost) > 0 {
		// In a fixed order, or every update would look like a change.
		byKey := func(a, b definitions.Queue) int { return a.Key().Compare(b.Key()) }
		present = present.Defining(slices.SortedFunc(maps.Values(lost), byKey), stored)
	}
	return d.store(ctx, present)
}

// reconcile makes sure that the stored definitions have every
// captured queue, and returns what the backup lacks. The rest was compared with
// a second route when it was read, so it usually makes no request.
func (d *definitionsStore) reconcile(ctx context.Context, entries []manifest.Queue) ([]reason.Reason, error) {
	if !d.included {
		return nil, nil
	}
	var captured []definitions.Queue // A restore could bring these back.
	for _, entry := range entries {
		if entry.Status != manifest.Skipped {
			captured = append(captured, discover.DefinitionOf(entry))
		}
	}
	stored, err := definitions.Parse(d.text)
	if err != nil {
		return nil, fmt.Errorf("read the stored definitions: %w", err)
	}
	undefined := stored.Undefined(captured)
	if len(undefined) == 0 {
		return d.checkBindingTypes(stored, captured), nil
	}

	present, err := d.read(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var lacks []reason.Reason
	if err != nil {
		// The messages are worth more than the bindings, so the backup is still written.
		present = stored
		lacks = append(lacks, reason.DefinitionsMissing.Because(
			"the definitions lack the bindings of %s and of any other queue that was declared during the backup, "+
				"and reading the definitions again failed: %v. Take another backup", undefined[0].Key(), err))
	}
	whole := present.Defining(captured, stored)
	return append(lacks, d.checkBindingTypes(whole, captured)...), d.store(ctx, whole)
}

// checkBindingTypes returns the bindings of unknown argument types that make
// the backup partial. It only notes bindings to a queue that the backup leaves out.
func (d *definitionsStore) checkBindingTypes(document *definitions.Document, captured []definitions.Queue) []reason.Reason {
	isCaptured := make(map[definitions.Key]bool, len(captured))
	for _, q := range captured {
		isCaptured[q.Key()] = true
	}
	for _, binding := range document.UncertainBindingsTo(func(to definitions.Key) bool { return to.Kind == definitions.KindQueue && !isCaptured[to] }) {
		d.note(binding.Text)
	}
	lacks := document.UncertainBindingsTo(func(to definitions.Key) bool { return isCaptured[to] })
	for i := range lacks {
		lacks[i].Text += ". If the backup's queue selection excludes this queue, this is only a note"
	}
	return append(lacks, document.UncertainBindingsTo(func(to definitions.Key) bool { return to.Kind == definitions.KindExchange })...)
}

// read returns an empty document if the job does not include them.
func (d *definitionsStore) read(ctx context.Context) (*definitions.Document, error) {
	document := &definitions.Document{}
	if d.included {
		exported, notes, err := d.client.ExportDefinitions(ctx, d.vhosts)
		if err == nil {
			document, err = definitions.Parse(exported)
		}
		if err != nil {
			return nil, fmt.Errorf("export definitions: %w", err)
		}
		report := d.warn
		if len(d.vhosts) > 0 {
			// Only the login's tags can then leave anything out, and a job for some vhosts may well have narrow ones.
			report = d.note
		}
		for _, lack := range notes {
			report(lack)
		}
	}

	switch mqtt, err := d.client.ServesMQTT(ctx); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		d.warn(fmt.Sprintf("if the source serves MQTT, its retained messages are not in the backup. Asking whether it does failed: %v", err))
	case mqtt:
		document = document.ServingMQTT()
	}
	for _, unreadable := range document.Unreadable() {
		d.note(unreadable.Text)
	}
	return document, nil
}

func (d *definitionsStore) store(ctx context.Context, document *definitions.Document) error {
	if !d.included {
		return nil
	}
	text, err := document.JSON()
	if err != nil {
		return fmt.Errorf("encode the definitions: %w", err)
	}
	if bytes.Equal(text, d.text) {
		return nil
	}
	stored, err := d.draft.PutDefinitions(ctx, text)
	if err != nil {
		return err
	}
	if d.continuous {
		stored.SavedAt = time.Now().UnixMilli()
	}
	d.object.Store(stored)
	d.text = text
	return nil
}
