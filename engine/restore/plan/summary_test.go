package plan_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// addQueue adds a queue to the backup, with the fixture's ten messages if it is filled.
func (f *fixture) addQueue(name string, filled bool) *manifest.Queue {
	q := manifest.Queue{Vhost: "shop", Name: name, QueueType: config.Classic, Status: manifest.Captured, Durable: true}
	if filled {
		q.MessageCount, q.Segments = f.recorded.MessageCount, f.recorded.Segments
	}
	f.manifest.Queues = append(f.manifest.Queues, q)
	return &f.manifest.Queues[len(f.manifest.Queues)-1]
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestTheSummaryTellsAnUnreadQueueFromAnEmptyOne(t *testing.T) {
	f := newFixture(t)
	f.storage.ID, f.manifest.Status, f.manifest.CreatedAt = "monday", manifest.Partial, countedAt.UnixMilli()
	f.manifest.SourceCluster, f.manifest.RabbitMQVersion = "live", "4.2.5"
	f.settings.AllowPartial, f.settings.CreateMissingQueues = true, true
	f.recorded.Durable, f.settings.QueueTypes = true, map[string]config.QueueType{"orders": config.Quorum}
	f.addQueue("idle", false)
	f.addQueue("busy", false).UnseenMessages = 4
	unread := f.addQueue("ledger", false)
	unread.Status, unread.Reason = manifest.Unread, "it has a single active consumer. Stop the consumer"
	cut := f.addQueue("mail", true)
	cut.Status, cut.Reason = manifest.Truncated, "the broker ran short of memory. Add memory"

	const want = `Backup:      "monday", PARTIAL, taken 2027-01-02T12:00:00Z
Source:      "live", RabbitMQ 4.2.5
Messages:    20 to 2 queues; none to 2 queues whose messages the backup LACKS; 1 empty queue
Definitions: not restored

Falls short:
  ! "ledger" in vhost "shop" was NOT READ, so none of its messages is restored: it has a single active consumer
  ! "mail" in vhost "shop" was read only IN PART (10 messages): the broker ran short of memory
  ! "busy" in vhost "shop": unseen messages are not in the backup: 4 held by consumers

Changed on the way:
  ~ queue "orders" in vhost "shop": made a quorum queue; set x-delivery-limit to -1, so that a message is still redelivered without limit

Messages by queue:
  10  classic  "mail" in vhost "shop" (falls short)
  10  quorum   "orders" in vhost "shop"
`
	built := f.build()
	if diff := cmp.Diff(want, built.ContentsSummary()); diff != "" {
		t.Errorf("the summary (-want +got):\n%s", diff)
	}

	// A saved plan is applied later, when the target and the other backups have changed.
	f.storage.LastGoodCopies = manifest.LastGoodCopies{{Vhost: "shop", Name: "ledger", BackupID: "sunday"}}
	f.finished()
	if later := f.build(); later.ContentsSummary() != built.ContentsSummary() {
		t.Errorf("the summary has become:\n%s", later.ContentsSummary())
	}
}

func TestAPlanNamesTheMessagesThatItsSelectionLeavesOut(t *testing.T) {
	f := newFixture(t)
	f.addQueue("idle", false)
	f.addQueue("orders", true).Vhost = "/"
	for i := range 6 {
		f.addQueue(fmt.Sprint("tmp-", i), true)
	}
	for want, selection := range map[string]config.Selection{
		` "orders" in vhost "/" (10 messages), "orders" in vhost "shop" (10 messages)` + "\n": {Exclude: []string{"orders", "idle"}},
		`  "orders" in vhost "shop" (10 messages)` + "\n":                                     {ExcludeInVhost: []string{"shop/orders"}},
		`"tmp-4" in vhost "shop" (10 messages), and 1 more` + "\n":                            {Include: []string{"orders"}},
	} {
		f.settings.Queues = selection
		built := f.build()
		wantParts(t, built.ContentsSummary(), "Excluded: ", want)
		var text strings.Builder
		if err := built.WriteText(&text); err != nil {
			t.Fatal(err)
		}
		wantParts(t, text.String(), "Excluded: ", strings.TrimLeft(want, " "))
	}
}

func TestTheSummaryOfAThousandQueuesIsShort(t *testing.T) {
	f := newFixture(t)
	f.settings.AllowPartial = true
	for i := range 1000 {
		if q := f.addQueue(fmt.Sprint("queue-", i), i%2 == 0); i%4 == 1 {
			q.Status = manifest.Unread
		}
	}
	built := f.build()
	summary := built.ContentsSummary()
	wantParts(t, summary, "5,010 to 501 queues; none to 250 queues whose messages the backup LACKS; 250 empty queues", "and 240 more", "4,910", "in 491 more queues")
	if lines := strings.Count(summary, "\n"); lines > 30 {
		t.Errorf("the summary has %d lines:\n%s", lines, summary)
	}
}

func TestABriefPlanCountsOnlyWhatNeedsNoAttention(t *testing.T) {
	f := newFixture(t)
	f.settings.AllowPartial = true
	f.addQueue("idle", false)
	f.addQueue("ledger", false).Status = manifest.Unread
	f.target.Definitions.Changes = []topology.Change{
		{Action: topology.Exists, Object: definitions.QueueKey("shop", "old")},
		{Action: topology.Changed, Object: definitions.QueueKey("shop", "a"), Detail: "made durable"},
		{Action: topology.Create, Object: definitions.QueueKey("shop", "a"), Detail: `quorum, {"x-delivery-limit": -1}`},
	}
	for i := range 30 {
		f.target.Definitions.Changes = append(f.target.Definitions.Changes, topology.Change{Action: topology.Create, Object: definitions.QueueKey("shop", fmt.Sprint("new-", i))})
	}
	built := f.build()
	var brief, full strings.Builder
	if err := errors.Join(built.Page(terminal.Brief).Print(&brief), built.WriteText(&full)); err != nil {
		t.Fatal(err)
	}
	wantParts(t, brief.String(), "already there 1", "+ create 30 queues", "made durable", `{"x-delivery-limit": -1}`,
		`"ledger" in vhost "shop" (falls short)`, "1 empty queue")
	for _, routine := range []string{`classic  "idle"`, `"old"`, `"new-7"`} {
		wantParts(t, full.String(), routine)
		if strings.Contains(brief.String(), routine) {
			t.Errorf("%s is in:\n%s", routine, &brief)
		}
	}
}

func TestTheSummaryHasTheJournalsGapsAndTheFilter(t *testing.T) {
	f := newFixture(t)
	f.storage.ID, f.manifest.Status, f.settings.AllowPartial = "live", manifest.Partial, true
	f.settings.AsOf, f.settings.Messages.Headers = new(config.Moment(hour)), map[string]string{"customer": "4711"}
	f.storage.Selected = map[string]plan.Extent{f.segment.Key: {Messages: 3, Unmatched: 7}}
	f.storage.Journal = &plan.Journal{Result: timeline.Result{Pin: timeline.Pin{End: hour}, Accounts: map[timeline.Name]*timeline.Account{
		timeline.Name(orders): {Basis: timeline.FromEmpty, From: 1000, Surplus: 4, LatestStart: 3000, Shortfalls: []reason.Reason{{Text: "may lack messages that arrived from A to B"}}},
	}}}
	built := f.build()
	wantParts(t, built.ContentsSummary(), `the journal of "live", PARTIAL`, "what the queues held at 1970-01-01T01:00:00.000Z", `header "customer" = "4711"`,
		"3 to 1 queue; 7 messages left out by the filter", `! "orders" in vhost "shop" may lack messages that arrived from A to B`, "after which it was seen empty")

	const surplus = `about 4 more than the queue held, before the filter: "orders" in vhost "shop"`
	var text strings.Builder
	if err := built.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, page := range []string{built.ContentsSummary(), text.String()} {
		heading, _, _ := strings.Cut(page, "\n\n")
		wantParts(t, heading, surplus, "set time_window_start: 1970-01-01T00:00:03.000Z")
	}
}

func TestAJournalFallsShortOnlyOfAnUnselectedQueueThatIsAskedFor(t *testing.T) {
	f := newFixture(t)
	f.settings.AsOf, f.settings.RestoreDefinitions = new(config.Moment(hour)), true
	f.storage.Journal = &plan.Journal{Result: timeline.Result{Pin: timeline.Pin{End: hour}}}
	f.document = f.parse(`{"queues": [{"vhost": "shop", "name": "audit", "durable": true, "arguments": {}}]}`)
	built := f.build()
	wantParts(t, built.ContentsSummary(), "complete for this time", `* the backup did not select, and has only the definition of, queue "audit"`)
	f.settings.Queues.Include = []string{"orders", "audit"}
	built = f.build()
	wantParts(t, built.ContentsSummary(), "PARTIAL for this time", "! the backup did not select")
}

func TestShortfallsThatAreCutOffAreInTheTotals(t *testing.T) {
	f := newFixture(t)
	for i := range 13 {
		f.addQueue(fmt.Sprint("unread-", i), false).Status = manifest.Unread
	}
	f.addQueue("busy", true).UnseenMessages = 12
	built := f.build()
	wantParts(t, built.ContentsSummary(), "and 4 more. In all, the backup lacks all or part of 13 queues; 12 unseen messages in 1 queue")
}

func TestABackupOfOnlyDefinitionsDoesNotFallShort(t *testing.T) {
	f := newFixture(t)
	f.manifest.Queues, f.settings.RestoreDefinitions = nil, true
	f.document = f.parse(`{"users": [{"name": "app", "password_hash": "", "tags": []}], "vhosts": [{"name": "shop"}],
		"queues": [{"vhost": "shop", "name": "orders", "durable": true, "arguments": {}}]}`)
	built := f.build()
	if len(built.Caveats.Missing) > 0 {
		t.Errorf("it lacks %q", built.Caveats.Missing)
	}
	wantParts(t, built.ContentsSummary(), "has only definitions", "users 1", "keeps the target's password")
}

func TestTheSummaryCountsWhatTheTargetHasAlready(t *testing.T) {
	f := newFixture(t)
	f.manifest.CreatedAt, f.target.Cluster.Address = countedAt.UnixMilli(), "standby:5672"
	permission := definitions.Key{Kind: definitions.KindPermission, Vhost: "shop", Name: "app"}
	f.target.Definitions.Changes = []topology.Change{
		{Action: topology.Create, Object: definitions.QueueKey("shop", "new")},
		{Action: topology.Exists, Object: definitions.QueueKey("shop", "old")},
		{Action: topology.LeftOut, Object: permission, Detail: "no such user"},
		{Action: topology.Changed, Object: definitions.QueueKey("shop", "a"), Detail: "made durable"},
		{Action: topology.Changed, Object: definitions.QueueKey("shop", "b"), Detail: "made durable"},
		{Action: topology.Keep, Object: definitions.Key{Kind: definitions.KindUser, Name: f.target.User}, Detail: "password differs"},
		{Action: topology.Keep, Object: definitions.Key{Kind: definitions.KindUser, Name: "from another restore"}, Detail: "password differs"},
	}
	built := f.build()
	const adapted = `changed: queue "a" in vhost "shop", queue "b" in vhost "shop": made durable`
	wantParts(t, built.Summary(countedAt.Add(3*time.Hour)), "(3h", "standby:5672", "1 definition to create, 1 already there", "no such user", adapted)
	kept := `keep the target's: user "` + f.target.User + `": password differs`
	if diff := cmp.Diff([]string{adapted, kept}, built.Adaptations()); diff != "" {
		t.Errorf("the adaptations (-want +got):\n%s", diff)
	}
}
