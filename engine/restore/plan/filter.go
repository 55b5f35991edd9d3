package plan

import "terraform-provider-rabbitmqbackup/engine/message/filter"

// checkFilter refuses a filter that picks nothing, since a typing mistake would look like success.
func checkFilter(found *Findings, tally *filter.Tally) {
	if cause, remedy := tally.WhyNone(); cause != "" {
		found.refuse("restore.messages", cause, remedy)
	} else if missing := tally.MissingIDs(); missing != "" {
		found.warn("%s", missing)
	}
}
