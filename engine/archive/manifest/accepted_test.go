package manifest

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

func TestPatternsAcceptOnlyTheShortfallsOfTheirQueues(t *testing.T) {
	t.Parallel()
	unread := Queue{Name: "dead.a", Status: Unread}
	for name, c := range map[string]struct {
		m        Manifest
		accepted int
		fails    bool
	}{
		"a whole queue":       {Manifest{Queues: []Queue{{Name: "dead.a", Status: Captured}}}, 0, false},
		"unread and partial":  {Manifest{Queues: []Queue{unread, {Name: "dead.b", Status: Truncated}}}, 2, false},
		"another queue":       {Manifest{Queues: []Queue{unread, {Name: "orders", Status: Truncated}}}, 1, true},
		"an earlier job's":    {Manifest{Queues: []Queue{{Name: "orders", Status: Unread, Accepted: true}}}, 0, true},
		"an unread vhost":     {Manifest{Queues: []Queue{unread}, UnreadVhosts: []UnreadVhost{{Name: "dead.v"}}}, 1, true},
		"missing definitions": {Manifest{Queues: []Queue{unread}, Lacks: []reason.Reason{{Code: reason.DefinitionsMissing}}}, 1, true},
		"lost messages": {
			Manifest{Queues: []Queue{{Name: "dead.a", Status: Truncated, Effects: []reason.Reason{{Code: reason.MessagesDropped}}}}}, 0, true,
		},
	} {
		c.m.Status = Complete
		stored := c.m.Derive()
		marked, accepted := stored.Accepting([]string{"dead.*"}), 0
		for _, q := range marked.Queues {
			if q.Accepted {
				accepted++
			}
		}
		if accepted != c.accepted || marked.FailsJob() != c.fails || marked.Status != stored.Status {
			t.Errorf("%s: %d accepted, fails the job: %t, status %s", name, accepted, marked.FailsJob(), marked.Status)
		}
	}
}
