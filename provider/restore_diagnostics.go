package provider

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
)

const (
	restoreRefused = "Restore refused"
	restoreFailed  = "Restore failed"
	aboutRestore   = "About this restore"
)

// reportProblems adds one error for each setting that a plan's problems concern.
func reportProblems(diags *diag.Diagnostics, problems []plan.Problem) {
	var settings []string
	lines := map[string][]string{}
	for _, problem := range problems {
		if lines[problem.Setting] == nil {
			settings = append(settings, problem.Setting)
		}
		lines[problem.Setting] = append(lines[problem.Setting], problem.String())
	}
	for _, setting := range settings {
		diags.Append(pointAt(diag.NewErrorDiagnostic(restoreRefused, bulletList(lines[setting])), setting))
	}
}

func reportRestorePlan(diags *diag.Diagnostics, preview *plan.Plan) {
	warnList(diags, aboutRestore, preview.Warnings)
	if preview.MayGrow() { // There is no summary to say it.
		warnList(diags, "Messages from the journal", describeJournalChoices(preview.Contents.Queues))
	}
	if preview.Target == nil {
		return
	}
	warnList(diags, "Checks that could not be made", preview.Unchecked)
	// The summary has all there is to say of a target on which everything is simply created.
	if !preview.OnlyCreates() {
		warnList(diags, "Planned changes to the definitions on this target", preview.TargetChanges())
	}
	switch {
	case preview.AlreadyFinished:
		warnAdopted(diags)
	case preview.ResumedMessages > 0:
		diags.AddWarning("The restore will resume", fmt.Sprintf("An earlier run restored %d of %d messages. The apply sends the rest.",
			preview.ResumedMessages, preview.Contents.TotalMessages))
	}
}

func warnAdopted(diags *diag.Diagnostics) {
	diags.AddWarning("Restore adopted", "This restore has already finished, so it is recorded and nothing is published. "+
		"To restore again, change triggers.")
}

// reportFailedRestore says how far the job got, as there is no state to keep that in.
func reportFailedRestore(diags *diag.Diagnostics, result *report.Report, err error) {
	switch {
	case result != nil && result.Plan != nil && len(result.Plan.Problems) > 0:
		reportProblems(diags, result.Plan.Problems)
	case result == nil || len(result.Queues) == 0:
		reportError(diags, restoreFailed, err)
	default:
		var short []string
		for _, queue := range result.Queues {
			if queue.Confirmed < queue.Expected {
				short = append(short, fmt.Sprintf("%v: %d of %d", queue.Target, queue.Confirmed, queue.Expected))
			}
		}
		detail := fmt.Sprintf("%v\n\nThe target has confirmed %d of %d messages. "+
			"The next apply resumes from there, and a change to triggers restarts the restore.",
			engineText(err.Error()), result.RestoredMessages, result.ExpectedMessages)
		if len(short) > 0 {
			detail += "\n" + bulletList(short)
		}
		diags.AddError(restoreFailed, detail)
	}
}
