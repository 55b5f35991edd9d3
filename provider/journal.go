package provider

import (
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// journalCoverage is what the status and the manifest data source say of a journal.
type journalCoverage struct {
	Queues       int          `json:"queues"        doc:"How many queues are journaled."`
	CoveredFrom  string       `json:"covered_from"  doc:"When the stored journal begins, in RFC 3339."`
	CoveredUntil string       `json:"covered_until" doc:"Every message that arrived until this time is in the journal or in a gap."`
	StoredUntil  string       `json:"stored_until"  doc:"The last time of which anything is stored, up to a few seconds later. Once the job has stopped, a restore with this as_of gets all of it."`
	Gaps         []journalGap `json:"gaps"          doc:"The spans in which the journal may lack messages: the last 200."`
}

type journalGap struct {
	Vhost    string `json:"vhost" doc:"The queue's virtual host."`
	Name     string `json:"name" doc:"The queue's name."`
	From     string `json:"from" doc:"When the gap begins, in RFC 3339."`
	Until    string `json:"until" doc:"When the gap ends, in RFC 3339."`
	Code     string `json:"code"     doc:"The cause as a code, which stays the same in every release."`
	Reason   string `json:"reason"   doc:"The cause, and what to do about it."`
	Messages int64  `json:"messages" doc:"How many messages are known to be missing; 0 if nothing tells."`
}

func newJournalCoverage(summary *timeline.Summary) *journalCoverage {
	if summary == nil {
		return nil
	}
	return &journalCoverage{
		Queues: summary.Queues, CoveredFrom: timeline.Time(summary.CoveredFrom), CoveredUntil: timeline.Time(summary.CoveredUntil),
		StoredUntil: timeline.Time(summary.StoredUntil),
		Gaps: each(summary.Gaps[max(0, len(summary.Gaps)-maxPlanLines):], func(gap timeline.QueueGap) journalGap {
			return journalGap{
				Vhost: gap.Vhost, Name: gap.Name.Name, From: timeline.Time(gap.First), Until: timeline.Time(gap.Last),
				Code: string(gap.Code), Reason: timeline.Cause(gap.Gap), Messages: gap.Messages,
			}
		}),
	}
}

// journalChoice is how one queue's messages were chosen from the journal.
type journalChoice struct {
	Source            string `json:"source"             doc:"The queue's name in the backup."`
	SourceVhost       string `json:"source_vhost"       doc:"The queue's virtual host in the backup."`
	Basis             string `json:"basis"              doc:"Where the messages begin: window, empty, snapshot, time_window_start, unknown, stream or not_journaled."`
	From              string `json:"from"               doc:"The time of that beginning, in RFC 3339, if it has one."`
	UncertainMessages int64  `json:"uncertain_messages" doc:"How many messages are restored although they may have arrived just outside the time asked for, or come twice."`
	RecordedDepth     *int64 `json:"recorded_depth"     doc:"The queue's last recorded depth before as_of. Null for a window, or if there is none."`
}

func journalChoices(transfers []plan.Transfer) []journalChoice {
	return each(fromJournal(transfers), func(t plan.Transfer) journalChoice {
		choice := journalChoice{Source: t.Source.Name, SourceVhost: t.Source.Vhost, Basis: string(t.Journal.Basis), UncertainMessages: t.Journal.Uncertain}
		if t.Journal.From != 0 {
			choice.From = timeline.Time(t.Journal.From)
		}
		if depth := t.Journal.Depth; depth != nil {
			choice.RecordedDepth = &depth.Messages
		}
		return choice
	})
}

// describeJournalChoices shows the counts also when the plan attribute cannot be known yet.
func describeJournalChoices(transfers []plan.Transfer) []string {
	return each(fromJournal(transfers), func(t plan.Transfer) string {
		return fmt.Sprintf("%s gets %s: %s", t.Source, terminal.Count(t.Messages, "message"), t.Journal.Remark())
	})
}

func fromJournal(transfers []plan.Transfer) []plan.Transfer {
	return plan.Filter(transfers, func(t plan.Transfer) bool { return t.Journal != nil })
}

// checkJournalEnd refuses a restore whose end would move as the journal grows.
func checkJournalEnd(settings config.Restore) error {
	const remedy = "Use journal.covered_until of a rabbitmqbackup_status data source, or journal.stored_until if the job has stopped"
	var errs []error
	if settings.AsOf != nil && *settings.AsOf == config.LatestMoment {
		errs = append(errs, &config.FieldError{Path: "restore.as_of", Problem: `"latest" could change between plan and apply. ` + remedy})
	}
	if settings.AsOf == nil && settings.TimeField == config.ArrivedAt && settings.TimeWindowEnd == nil {
		errs = append(errs, &config.FieldError{Path: "restore.time_window_end", Problem: "is missing, so the window could grow between plan and apply. " + remedy})
	}
	return errors.Join(errs...)
}
