package provider

import (
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

const (
	willDrain = "The backup will REMOVE messages from the broker"
	onlyCopy  = "The backup will be their only copy."
)

// checkDrain leaves the choice of a new drain to the user: a retry or a replacement keeps the id, and so cannot begin one.
func (b backupJob) checkDrain() error {
	if b.Drains() && b.id == nil {
		return &config.FieldError{Path: "backup_id", Problem: "is missing, so with drain every retry or replacement would begin a new drain. Give the drain a fixed id"}
	}
	return nil
}

func (a backupArguments) checkDrain() error {
	var kept error
	if a.Drains() && a.DeleteOnDestroy {
		kept = &config.FieldError{Path: "delete_on_destroy", Problem: "is set, but a drained backup is the only copy of its messages, and is never deleted that way. " +
			"Remove it, and delete the backup with rabbitmqbackup_prune once it is restored"}
	}
	return kept
}

// checkDrainIsKnown refuses a plan that could not say whether a drain begins.
func (b backupJob) checkDrainIsKnown(unknown binding.Unknown) error {
	const problem = "is not known until the apply, so the plan cannot say whether messages will be removed. Use a value that is known at plan time"
	var errs []error
	if unknown.Touches("drain") {
		errs = append(errs, &config.FieldError{Path: "backup.drain", Problem: problem})
	}
	if b.Drains() && unknown.Touches("backup_id") {
		errs = append(errs, &config.FieldError{Path: "backup_id", Problem: problem})
	}
	return errors.Join(errs...)
}

// warnOfUncountedDrain is for a plan that cannot reach the broker yet.
func (b backupJob) warnOfUncountedDrain(diags *diag.Diagnostics) {
	if b.Drains() {
		diags.AddWarning(willDrain, fmt.Sprintf("Every message will be removed from the selected queues that match %q. They cannot be counted before the apply. %s", b.Drain, onlyCopy))
	}
}

func warnOfDrain(plan *backup.Plan, address string, diags *diag.Diagnostics) {
	if queues, messages := plan.Removals(); len(queues) > 0 {
		diags.AddWarning(willDrain, fmt.Sprintf("%s will be removed from cluster %q at %s, with any that arrive before the apply, also in new queues that drain matches:\n%s\n\n%s",
			terminal.Count(messages, "message"), plan.SourceCluster, address, bulletList(queues), onlyCopy))
	}
}

// errDrainedBefore is for a replacement whose backup is not in storage, which may only mean that the storage has changed.
func errDrainedBefore(id string) error {
	return &config.FieldError{Path: "backup_id", Problem: fmt.Sprintf("%q has been used by this resource, and replacing the resource would drain the queues again. "+
		"To drain them again, write a new backup_id", id)}
}
