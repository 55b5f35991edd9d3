package topology

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// Result is what became of a plan.
type Result struct {
	Diff

	// DryRun is true if the settings said to stop at the plan.
	DryRun bool `json:"dry_run,omitempty"`
	// Written is how many definitions the target has taken.
	Written int `json:"written"`
	// Verified is true once all of them were read back and found the same.
	Verified bool `json:"verified"`
	// Rollback is where the snapshot of the target's earlier definitions went.
	Rollback string `json:"rollback,omitempty"`
}

// WriteText prints the diff, the warnings and the outcome. The problems are in
// the error that came with the result.
func (r *Result) WriteText(w io.Writer) error {
	if err := r.Diff.WriteText(w); err != nil {
		return err
	}
	var text strings.Builder
	for _, warning := range r.Warnings {
		fmt.Fprintf(&text, "Warning: %s\n", warning)
	}
	if r.Rollback != "" {
		fmt.Fprintf(&text, "Rollback snapshot: %s\n", r.Rollback)
	}
	switch {
	case r.DryRun:
		text.WriteString("Dry run: nothing was written.\n")
	case r.Verified && r.Written == 0:
		text.WriteString("There was nothing to write.\n")
	case r.Verified:
		fmt.Fprintf(&text, "Wrote %d definitions, and read them back.\n", r.Written)
	case r.Written > 0:
		fmt.Fprintf(&text, "Wrote %d definitions before stopping.\n", r.Written)
	default:
		text.WriteString("No write was completed.\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// Apply saves a snapshot of the target, writes what the plan says, and reads it
// back. With nothing to write it does none of these. saveRollback may be nil.
// There is a result even if there is an error.
func (p *Plan) Apply(ctx context.Context, saveRollback func(snapshot []byte) (location string, err error), observer event.Observer) (*Result, error) {
	result := &Result{Diff: p.Diff}
	if err := errors.Join(p.prepared.Err(), p.Err()); err != nil {
		return result, err
	}
	if len(p.writes) == 0 {
		result.Verified = true
		return result, nil
	}
	if saveRollback != nil && p.SavesRollback() {
		snapshot, err := p.snapshot().JSON()
		if err == nil {
			result.Rollback, err = saveRollback(snapshot)
		}
		if err != nil {
			return result, err
		}
	}

	observer.Log().InfoContext(ctx, "writing definitions", "count", len(p.writes))
	pool := p.binder().NewPool()
	defer pool.Close()
	w := writer{client: p.endpoint.Management, pool: pool, header: p.prepared.wanted.Header, importer: p.target.isAdministrator()}
	w.rings = p.prepared.orderedRings()
	w.onWritten = func(n int) {
		result.Written += n
		observer.Emit(event.Event{Kind: event.DefinitionsWritten, Definitions: n})
	}
	if err := w.write(ctx, p.writes); err != nil {
		return result, fmt.Errorf("write definitions: %w; %s", err, remedyFor(err))
	}
	if err := p.readBack(ctx, result); err != nil {
		return result, fmt.Errorf("read the definitions back: %w", err)
	}
	result.Verified = true
	return result, nil
}

// SavesRollback reports whether [Plan.Apply] would save a snapshot.
func (p *Plan) SavesRollback() bool { return len(p.writes) > 0 && p.prepared.whole }

// snapshot returns the destination vhosts as they were, in a form that a broker
// imports. What may hold a secret is there only if the plan overwrites it.
func (p *Plan) snapshot() *definitions.Document {
	snapshot, _ := importable(p.target.current)
	return snapshot.Filter(func(o definitions.Object) bool { return !o.Secret() || p.written[o.Key()] })
}

// readBack compares the target with what was written: an import reports success
// for objects that it skips.
func (p *Plan) readBack(ctx context.Context, result *Result) error {
	// Behind a load balancer, the node that answers may be a moment behind.
	const attempts, pause = 4, 500 * time.Millisecond
	for attempt := 1; ; attempt++ {
		current, err := readDefinitions(ctx, p.endpoint.Management, p.target.manager, p.prepared.vhosts)
		if err != nil {
			return err
		}
		mismatches, lapsed := p.mismatches(current.Topology())
		if len(mismatches) == 0 {
			if len(lapsed) > 0 {
				result.warn("created but gone again, as their own settings allow: %s", some(lapsed))
			}
			return nil
		}
		if attempt == attempts {
			return fmt.Errorf("%s; check whether another client is changing the target, and run the job again", some(mismatches))
		}
		if err := wait.For(ctx, pause); err != nil {
			return err
		}
	}
}

type mismatch struct {
	key   definitions.Key
	cause string
}

func (m mismatch) String() string { return fmt.Sprintf("%s (%s)", m.key, m.cause) }

func (p *Plan) mismatches(current *definitions.Topology) (mismatches []mismatch, lapsed []definitions.Key) {
	for _, o := range p.writes {
		found, exists := current.Find(o.Key())
		switch {
		case !exists && p.mayLapse(o):
			lapsed = append(lapsed, o.Key())
			continue
		case !exists:
			mismatches = append(mismatches, mismatch{o.Key(), "it is missing"})
			continue
		case o.Kind == definitions.KindUser && !o.Fields.Has("password_hash") && !found.HasStockHashing():
			// A plugin made the hash, so it cannot be checked.
			o = o.With("password", nil).With("password_hash", found.Fields["password_hash"])
		}
		if differences := definitions.Compare(o, found); len(differences) > 0 {
			mismatches = append(mismatches, mismatch{o.Key(), strings.Join(differences, ", ")})
		}
	}
	return mismatches, lapsed
}

// mayLapse reports whether the broker may remove an object by itself.
func (p *Plan) mayLapse(o definitions.Object) bool {
	switch o.Kind {
	case definitions.KindQueue:
		_, expires := p.after.Rules(o.Queue()).Limit("expires")
		return expires
	case definitions.KindBinding:
		destination, _ := p.after.Find(o.Binding().To())
		return p.mayLapse(destination)
	default:
		value := o.Fields.Table("value")
		return o.Component() == definitions.ComponentShovel && (value.Has("src-delete-after") || value.Has("delete-after"))
	}
}
