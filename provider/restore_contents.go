package provider

import (
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

const (
	planAttribute = "plan"
	// maxPlanLines bounds a list of strings, which Terraform diffs in quadratic time.
	maxPlanLines = 200
	// maxPlannedList is the longest list that a plan makes known. Terraform prints every
	// known value, with a line for each attribute of each element.
	maxPlannedList = 2
)

// dryRunSettings are left out of the schemas: terraform plan is the dry run.
var dryRunSettings = []string{"dry_run", "definitions_dry_run"}

// restoreContents is the plan attribute. It comes from the backup and the
// configuration alone, because Terraform plans again at apply and requires the
// same answer.
type restoreContents struct {
	TotalMessages int64              `json:"total_messages" doc:"How many messages are restored."`
	Queues        []transfer         `json:"queues"         doc:"Where the messages of each queue go, sorted by source."`
	Definitions   *definitionsCounts `json:"definitions"    doc:"The definitions that are restored, whether or not the target has them already. Null if none are."`
	Journal       []journalChoice    `json:"journal" doc:"How each queue's messages were chosen, with as_of or time_field arrived_at."`
}

type transfer struct {
	Source         string  `json:"source" doc:"The queue's name in the backup."`
	SourceVhost    string  `json:"source_vhost" doc:"The queue's virtual host in the backup."`
	Target         string  `json:"target" doc:"The queue's name on the target."`
	TargetVhost    string  `json:"target_vhost" doc:"The queue's virtual host on the target."`
	Messages       int64   `json:"messages" doc:"How many of the queue's messages are restored."`
	UnseenMessages *int64  `json:"unseen_messages" doc:"How many messages were in the queue but could not be backed up, such as messages that consumers held. Null if unknown."`
	Shortfall      *string `json:"shortfall" doc:"Why the backup does not have the whole queue, so that messages does not tell how many it had. Null if it is whole."`
}

type definitionsCounts struct {
	Vhosts      int      `json:"vhosts"      doc:"How many virtual hosts."`
	Users       int      `json:"users"       doc:"How many users."`
	Permissions int      `json:"permissions" doc:"How many permissions."`
	Exchanges   int      `json:"exchanges"   doc:"How many exchanges."`
	Queues      int      `json:"queues"      doc:"How many queues."`
	Bindings    int      `json:"bindings"    doc:"How many bindings."`
	Policies    int      `json:"policies"    doc:"How many policies."`
	Parameters  int      `json:"parameters"  doc:"How many parameters."`
	LeftOut     []string `json:"left_out"    doc:"What the backup has but the restore leaves out: the first 200. The report lists them all."`
	Changed     []string `json:"changed"     doc:"What is restored in another form than it was backed up, on any target: the first 200. Changes that only this target needs are in planned_adaptations."`
}

// plannedRestore is what a restore's plan makes known.
type plannedRestore struct {
	ManifestChecksum string          `json:"manifest_checksum"`
	Plan             restoreContents `json:"plan" doc:"What the restore brings back, and where to. A list of more than two entries is known only after the apply, which keeps the plan short; the rabbitmqbackup_restore_plan data source has it at plan time."`
	plannedSummary
}

type plannedSummary struct {
	Summary string `json:"summary" doc:"For whoever approves the plan: the backup, what it falls short of, the totals, what is changed on the way, and the largest queues. It is known only after the apply if the backup may still grow."`
}

func newPlannedSummary(preview *plan.Plan) plannedSummary {
	return plannedSummary{Summary: inHCL(preview.ContentsSummary())}
}

// planContents adds to a planned restore as much of a preview as will be the same at apply.
func planContents(planned tftypes.Value, preview *plan.Plan) tftypes.Value {
	switch {
	case preview.MayGrow():
		return planned
	case preview.Backup.Status == manifest.Running: // The checksum changes with the definitions of a journal.
		return binding.With(planned, newPlannedSummary(preview))
	}
	planned = binding.With(planned, newPlannedRestore(preview))
	planned, _ = binding.Swap(planned, planAttribute, binding.WithoutLongLists(binding.Get(planned, planAttribute), maxPlannedList))
	return planned
}

func newPlannedRestore(preview *plan.Plan) plannedRestore {
	contents := restoreContents{TotalMessages: preview.Contents.TotalMessages, Journal: journalChoices(preview.Contents.Queues)}
	for _, t := range preview.Contents.Queues {
		var shortfall *string
		if t.Shortfall != "" {
			shortfall = new(inHCL("it " + t.Shortfall))
		}
		contents.Queues = append(contents.Queues, transfer{
			Source: t.Source.Name, SourceVhost: t.Source.Vhost,
			Target: t.Target.Name, TargetVhost: t.Target.Vhost,
			Messages: t.Messages, UnseenMessages: t.UnseenMessages, Shortfall: shortfall,
		})
	}
	if d := preview.Contents.Definitions; d != nil {
		contents.Definitions = &definitionsCounts{
			Vhosts: d.Vhosts, Users: d.Users, Permissions: d.Permissions, Exchanges: d.Exchanges, Queues: d.Queues,
			Bindings: d.Bindings, Policies: d.Policies, Parameters: d.Parameters,
			LeftOut: config.Capped(d.LeftOut, maxPlanLines), Changed: config.Capped(d.Changed, maxPlanLines),
		}
	}
	return plannedRestore{ManifestChecksum: preview.Backup.ManifestChecksum, Plan: contents, plannedSummary: newPlannedSummary(preview)}
}
