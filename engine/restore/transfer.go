package restore

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// transfer is how far a run has got with one planned queue. One goroutine has it at a time.
type transfer struct {
	*plan.Tally

	// sources has the old offsets of a stream that this run sends from its start.
	sources *sourceOffsets
	report  QueueReport
}

func newTransfer(q *plan.Queue) *transfer {
	return &transfer{Tally: q.Tally(), report: QueueReport{Resumed: q.Start.Confirmed, Notes: slices.Clone(q.Notes)}}
}

func (t *transfer) note(format string, args ...any) {
	t.report.Notes = append(t.report.Notes, fmt.Sprintf(format, args...))
}

func talliesOf(transfers []*transfer) []*plan.Tally {
	tallies := make([]*plan.Tally, len(transfers))
	for i, t := range transfers {
		tallies[i] = t.Tally
	}
	return tallies
}
