package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

type restoreArguments struct {
	config.Restore

	BackupID         string            `json:"backup_id"         job:"defines" tf:"required" doc:"The backup to restore. To back up and restore in one apply, refer to the backup resource's id."`
	ManifestChecksum *string           `json:"manifest_checksum" job:"defines" tf:"computed" doc:"Refuse a backup whose manifest does not have this checksum. If unset, it is the checksum of the backup that is restored."`
	Triggers         map[string]string `json:"triggers"          job:"defines" doc:"Any values. Changing them runs the restore again."`
	Timeouts         jobTimeouts       `json:"timeouts"          doc:"Time limits. By default there is no deadline."`
}

func (a restoreArguments) job(job config.Job) config.Job {
	job.Mode, job.Restore = config.ModeRestore, a.Restore
	job.BackupID, job.ManifestChecksum, job.Triggers = a.BackupID, *cmp.Or(a.ManifestChecksum, new("")), a.Triggers
	return job
}

func (a restoreArguments) check() error {
	var latest error
	if a.BackupID == config.Latest {
		latest = &config.FieldError{Path: "backup_id", Problem: `"latest" could change between plan and apply. ` +
			"Use the backup_id of a rabbitmqbackup_manifest data source, which finds the latest backup"}
	}
	return errors.Join(latest, checkJournalEnd(a.Restore), checkChecksumNotEmpty(a.ManifestChecksum), checkArguments(a.job(config.Default())))
}

// jobKey identifies what the restore of a backup publishes, whatever that backup's id.
func (a restoreArguments) jobKey(manifestChecksum string) string {
	return config.Fingerprint(manifestChecksum, a.Restore, a.Triggers)
}

// restoreTarget is unknown in a plan that may keep the results of an earlier restore.
type restoreTarget struct {
	TargetAddress string `json:"target_address" doc:"The host and port of the broker that the backup was restored into."`
}

// restoreOutcome is what only the apply makes known.
type restoreOutcome struct {
	restoreTarget

	ID               string `json:"id"                doc:"The id of the backup that was restored."`
	RestoredMessages int64  `json:"restored_messages" doc:"How many messages the target confirmed."`
	Report           string `json:"report" doc:"The report for a person."`
	ReportJSON       string `json:"report_json"       doc:"The report for an audit, as JSON. It holds no message content and no secrets."`
}

type restoreResults struct {
	plannedRestore
	plannedBroker
	targetChanges
	restoreOutcome
}

type restoreResource struct {
	jobResource[restoreArguments, restoreResults]
}

var (
	_ resource.ResourceWithModifyPlan     = restoreResource{}
	_ resource.ResourceWithValidateConfig = restoreResource{}
)

func newRestoreResource(c *client) restoreResource {
	return restoreResource{jobResource[restoreArguments, restoreResults]{
		client: c, broker: targetSection, predecessors: &c.replacedRestores,
		model: model[restoreArguments, restoreResults]{
			name: "restore",
			description: "Restores a backup into the target broker, once. The plan is a dry run, and fails on whatever would " +
				"make the restore fail. An interrupted restore resumes at the next apply. Only a change to what is restored, " +
				"or to `triggers`, runs it again. Destroying the resource removes its checkpoint and does not change the broker.",
			defaults: restoreArguments{Restore: config.Default().Restore, Timeouts: defaultJobTimeouts()},
			omit:     dryRunSettings,
		},
	}}
}

func (r restoreResource) request(in restoreArguments) engine.RestoreRequest {
	job := in.job(r.client.settings.job())
	job.Target = r.client.target()
	return engine.RestoreRequest{Job: job, Options: restore.Options{
		Adopt: true, SyncByDefault: true, RestartWith: "a change to triggers",
		// The provider's own timeout must expire first, because its error names the setting.
		StallTimeout: time.Duration(in.Timeouts.NoProgress) + time.Minute,
	}}
}

// Create returns no state when it fails: a tainted resource would be destroyed,
// and its checkpoint with it.
func (r restoreResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	in, _ := r.decode(req.Plan.Raw, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	if r.inherit(req, resp) {
		r.forgetSuperseded(ctx, &resp.Diagnostics)
		return
	}
	ctx, cancel := in.Timeouts.Create.limit(ctx, "create")
	defer cancel()

	state, request := req.Plan.Raw, r.request(in)
	for _, name := range targetChangeAttributes {
		if !binding.Get(state, name).IsKnown() {
			state, _ = binding.Swap(state, name, tftypes.Value{})
		}
	}
	if !binding.Get(state, planAttribute).IsFullyKnown() {
		planning := request
		// Only the target leads to the checkpoint, which says what an earlier run chose from the journal.
		if !in.ReadsJournal() {
			planning.Job.Target = nil
		}
		plan, err := call(ctx, r.client, remote.PlanRestore, planning)
		if reportError(&resp.Diagnostics, restoreRefused, err) {
			return
		}
		state = binding.WithPrior(state, req.Config.Raw, binding.With(state, newPlannedRestore(plan)))
		request.Job.ManifestChecksum = plan.Backup.ManifestChecksum
	}
	// The claim comes first: a restore of a copy has the checkpoint of the restore it replaces.
	r.client.jobOwners.claim(in.jobKey(request.Job.ManifestChecksum))
	r.predecessors.supersede(r.fingerprints(req.Config.Raw, &resp.Diagnostics))
	r.forgetSuperseded(ctx, &resp.Diagnostics)

	result, err := runJob(ctx, r.client, remote.Restore, request, in.Timeouts.NoProgress, nil)
	if err != nil {
		tflog.Error(ctx, "the restore failed", map[string]any{"report": result})
		reportFailedRestore(&resp.Diagnostics, result, err)
		return
	}
	if result.Status == report.AlreadyFinished {
		warnAdopted(&resp.Diagnostics)
	}
	warnList(&resp.Diagnostics, aboutRestore, result.Warnings)
	text, err := json.Marshal(result)
	if err != nil {
		resp.Diagnostics.AddWarning("The restore finished, but its report could not be encoded", err.Error())
	}
	resp.State.Raw = binding.With(state, restoreOutcome{
		ID: in.BackupID, restoreTarget: restoreTarget{TargetAddress: request.Job.Target.Address()},
		RestoredMessages: result.RestoredMessages, Report: pageText(result.WriteText), ReportJSON: string(text),
	})
}
