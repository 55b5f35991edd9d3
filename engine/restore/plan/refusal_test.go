package plan_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

var errGiven = errors.New("the given reason")

// shop is a target that has the queue. Its argument adds sections.
func shop(more string) string {
	return `{"vhosts": [{"name": "shop"}], "queues": [{"vhost": "shop", "name": "orders", "durable": true, "arguments": {"x-queue-type": "stream"}}]` + more + `}`
}

func grant(write string) string {
	return fmt.Sprintf(`, "permissions": [{"vhost": "shop", "user": "restorer", "configure": "", "write": %q, "read": ".*"}]`, write)
}

func connectionLimit(most int) string {
	return fmt.Sprintf(`, "parameters": [{"vhost": "shop", "component": "vhost-limits", "name": "limits", "value": {"max-connections": %d}}]`, most)
}

func TestANewJobIsNotToldToDeleteAFullQueue(t *testing.T) {
	f := newFixture(t)
	f.argument("x-max-length", "10")
	f.queue.Depth.Ready = 10
	if problems := fmt.Sprint(f.build().Problems); !strings.Contains(problems, "max-length of 10") || strings.Contains(problems, "earlier run") {
		t.Errorf("problems = %s", problems)
	}
}

func TestAQueueThatIsRefusedAsNotEmptyHasNoneOfThisJobsMessages(t *testing.T) {
	f := newFixture(t)
	f.argument("x-max-length", "1000")
	f.queue.Depth.Ready, f.progress.Job.MayLackQueues = 1000, true
	built := f.build()
	if text := fmt.Sprint(built.Problems, built.Warnings); !strings.Contains(text, "is not empty") || strings.Contains(text, "earlier run") || strings.Contains(text, "go behind") {
		t.Errorf("problems and warnings = %s", text)
	}
}

// A refusal is one cause of one problem. If lift is set, it removes the problem again.
type refusal struct {
	setting, words string
	cause, lift    func(*fixture)
}

func testRefusals(t *testing.T, refusals map[string]refusal) {
	t.Helper()
	for name, r := range refusals {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			r.cause(f)
			problems := f.build().Problems
			if len(problems) != 1 || problems[0].Setting != r.setting || !strings.Contains(problems[0].String(), r.words) {
				t.Fatalf("want one problem of setting %q with %q, got %#v", r.setting, r.words, problems)
			}
			if r.lift != nil {
				r.lift(f)
				if problems := f.build().Problems; len(problems) > 0 {
					t.Errorf("the remedy leaves %v", problems)
				}
			}
		})
	}
}

func TestRefusalsByTheBackup(t *testing.T) {
	allowPartial := func(f *fixture) { f.settings.AllowPartial = true }
	noDefinitions := func(f *fixture) { f.settings.RestoreDefinitions = false }
	testRefusals(t, map[string]refusal{
		"wrong key":       {"", "the given reason", func(f *fixture) { f.storage.Unrestorable = errGiven }, nil},
		"damaged segment": {"backup_id", "the given reason", func(f *fixture) { f.storage.Damages = []manifest.Damage{{Problem: "the given reason"}} }, nil},
		"no spool":        {"restore.spool_dir", "the given reason", func(f *fixture) { f.storage.SpoolErr = errGiven }, nil},
		"unreadable definitions": {"restore.restore_definitions", "cannot be read", func(f *fixture) {
			f.settings.RestoreDefinitions, f.storage.DefinitionsErr = true, errGiven
		}, noDefinitions},
		"mapping of an unknown queue": {"restore.queue_mapping", `"orders"?`, func(f *fixture) { f.settings.QueueMapping = map[string]string{"ordres": "x"} }, nil},
		"truncated queue":             {"restore.allow_partial", "did not capture queue", func(f *fixture) { f.recorded.Status = manifest.Truncated }, allowPartial},
		"unread vhost": {"restore.allow_partial", `vhost "other"`, func(f *fixture) { f.manifest.UnreadVhosts = []manifest.UnreadVhost{{Name: "other"}} },
			func(f *fixture) { f.settings.Queues.Vhosts = []string{"shop"} }},
		"queue with only a definition": {"restore.allow_partial", "only its definition", func(f *fixture) {
			f.document, f.settings.Queues.Include = f.parse(`{"queues": [{"vhost": "shop", "name": "unread"}]}`), []string{"unread"}
		}, allowPartial},
		"missing definitions": {"restore.allow_partial", "is partial", func(f *fixture) {
			f.settings.RestoreDefinitions, f.manifest.Lacks = true, []reason.Reason{{Code: reason.DefinitionsMissing}}
		}, noDefinitions},
		"gap of a later release": {"restore.allow_partial", "is partial", func(f *fixture) { f.manifest.Lacks = []reason.Reason{{Code: "new"}} }, allowPartial},
		"window beside the messages": {"restore.time_window_start", "runs from 1970", func(f *fixture) { f.settings.TimeWindowStart = new(config.Instant(2001)) },
			func(f *fixture) { f.settings.TimeWindowStart = new(config.Instant(1000)) }},
		"window between two messages": {"restore.time_window_start", "selects no message", func(f *fixture) {
			f.settings.TimeWindowStart, f.storage.Selected = new(config.Instant(1500)), map[string]plan.Extent{"segment-1": {}}
		}, func(f *fixture) { f.storage.Selected["segment-1"] = plan.Extent{Messages: 1} }},
	})
}

func TestRefusalsByTheVhost(t *testing.T) {
	const nothing = `{"vhosts": []}`
	testRefusals(t, map[string]refusal{
		"unreachable": {"target", "the given reason", func(f *fixture) { f.target.Err = errGiven }, nil},
		"wrong password": {"target", "the given reason", func(f *fixture) { f.vhost = plan.Vhost{Closed: errGiven, LoginRefused: true} },
			func(f *fixture) {
				f.managed(shop(""), shop(`, "users": [{"name": "restorer", "tags": []}]`+grant(".*")))
			}},
		"closed": {"target.amqp_url", "the given reason", func(f *fixture) { f.vhost.Closed = errGiven }, func(f *fixture) { f.managed(shop(""), shop(grant(".*"))) }},
		"missing": {"restore.vhost_mapping", "is missing", func(f *fixture) {
			f.vhost.Closed = errGiven
			f.managed(nothing, nothing)
		}, func(f *fixture) { f.managed(nothing, shop("")) }},
		"another in the URL": {"restore.vhost_mapping", `names vhost "copy"`, func(f *fixture) { f.target.URLVhost = "copy" }, func(f *fixture) { f.target.URLVhost = "shop" }},
		"few connections": {"", "max-connections of 2", func(f *fixture) { f.managed(shop(""), shop(connectionLimit(2))) },
			func(f *fixture) { f.managed(shop(""), shop(connectionLimit(3))) }},
		"no place for a snapshot": {"restore.rollback_path", "the given reason", func(f *fixture) { f.target.RollbackErr = errGiven }, nil},
		"conflicting definition": {"restore.on_conflict", "differs", func(f *fixture) {
			f.target.Definitions.Problems = []topology.Problem{{Path: "restore.on_conflict", Cause: "it differs"}}
		}, nil},
	})
}

func TestRefusalsByOtherJobs(t *testing.T) {
	testRefusals(t, map[string]refusal{
		"claimed, and partly filled": {"", "already running", func(f *fixture) { f.claim.Taken, f.queue.Depth.Ready = []string{"orders"}, 3 }, func(f *fixture) {
			f.finished()
			f.settings.Adopt = true
		}},
		"busy":                              {"", "did not end in time", func(f *fixture) { f.claim.Busy = true }, func(f *fixture) { f.settings.PlanOnly = true }},
		"read by a backup":                  {"", "a backup is reading", func(f *fixture) { f.claim.BackupReading = true }, (*fixture).stream},
		"finished, adopted":                 {"", "already finished", (*fixture).finished, func(f *fixture) { f.settings.Adopt = true }},
		"finished, with its own checkpoint": {"", "--restart", (*fixture).finished, func(f *fixture) { f.settings.CheckpointState = "restore.db" }},
	})
}

func TestRefusalsByTheQueue(t *testing.T) {
	found := func(presence plan.Presence) func(*fixture) {
		return func(f *fixture) { f.queue.Depth = plan.Depth{Presence: presence, Err: errGiven} }
	}
	testRefusals(t, map[string]refusal{
		"not to be counted": {"target.amqp_url", "permission to count", found(plan.Forbidden), nil},
		"exclusive":         {"restore.queue_mapping", "the given reason", found(plan.Unusable), nil},
		"missing":           {"restore.create_missing_queues", "is missing", found(plan.Absent), func(f *fixture) { f.replay(plan.Exchange{}) }},
		"named by the broker": {"restore.queue_mapping", "named by the broker", func(f *fixture) {
			f.recorded.Name, f.queue.Depth.Presence = "amq.gen-1", plan.Absent
		}, nil},
		"not empty": {"restore.on_nonempty_queue", "holds 1 message", func(f *fixture) { f.queue.Depth.Ready = 1 },
			func(f *fixture) { f.settings.OnNonemptyQueue = config.NonemptyAppend }},
		"fuller than a killed run made it": {"restore.on_nonempty_queue", "holds 11", func(f *fixture) { f.progress.Job.MayLackQueues, f.queue.Depth.Ready = true, 11 },
			func(f *fixture) { f.queue.Depth.Ready = 10 }},
		"restarted without emptying": {"restore.on_nonempty_queue", "holds 4", func(f *fixture) {
			f.interrupted(4)
			f.settings.Restart = true
		}, func(f *fixture) { f.settings.Restart = false }},
		"too short": {"", "max-length of 9", func(f *fixture) { f.argument("x-max-length", "9") }, func(f *fixture) {
			f.recorded.QueueType = config.Quorum
			f.argument("x-overflow", `"reject-publish"`)
		}},
		"too small": {"", "max-length-bytes of 999", func(f *fixture) { f.argument("x-max-length-bytes", "999") }, func(f *fixture) { f.argument("x-max-length-bytes", "1000") }},
		"no TTL":    {"", "message-ttl of 0", func(f *fixture) { f.argument("x-message-ttl", "0") }, func(f *fixture) { f.queue.Depth.Consumers = 1 }},
	})
}

func TestRefusalsToResume(t *testing.T) {
	const short = "holds 0 messages where 4 should be"
	purgedWith := func(argument, value string) func(*fixture) {
		return func(f *fixture) {
			f.purged()
			f.argument(argument, value)
		}
	}
	testRefusals(t, map[string]refusal{
		"purged":                {"", short, (*fixture).purged, func(f *fixture) { f.queue.Depth.Consumers = 1 }},
		"purged, and restarted": {"", short, (*fixture).purged, func(f *fixture) { f.settings.Restart = true }},
		"drained by a link":     {"", short, (*fixture).purged, func(f *fixture) { f.progress.Job.Verified = true }},
		"queue's TTL":           {"", short, purgedWith("x-message-ttl", fmt.Sprint(hour)), func(f *fixture) { f.argument("x-message-ttl", "60000") }},
		"messages' TTLs": {"", short, func(f *fixture) {
			f.purged()
			f.segment.ExpiringCount, f.queue.Depth.Expired = 10, 3
		}, func(f *fixture) { f.queue.Depth.Expired = 4 }},
		"stream's age": {"", short, func(f *fixture) {
			f.stream()
			purgedWith("x-max-age", `"7D"`)(f)
		}, func(f *fixture) { f.argument("x-max-age", `"1m"`) }},
		"another stream": {"", "was replaced since this job began", func(f *fixture) {
			f.stream()
			f.interrupted(4)
			f.queue.Sequence = new(int64(3))
		}, func(f *fixture) { f.queue.Sequence = new(int64(4)) }},
		"stream port gone": {"target.stream_port", "began over the stream protocol", func(f *fixture) {
			f.stream()
			f.interrupted(4)
			f.target.StreamPortErr = errGiven
		}, func(f *fixture) { f.target.StreamPortErr = nil }},
	})
}

func TestRefusalsToPublish(t *testing.T) {
	replay := func(exchange plan.Exchange) func(*fixture) { return func(f *fixture) { f.replay(exchange) } }
	testRefusals(t, map[string]refusal{
		"large message": {"", "at most 99", func(f *fixture) { f.target.MaxMessageSize = 99 }, func(f *fixture) { f.target.MaxMessageSize = 100 }},
		"another's user_id": {"restore.user_id", `"billing"`, func(f *fixture) { f.segment.UserIDs, f.target.Impersonates = []string{"billing", "restorer"}, plan.No },
			func(f *fixture) { f.settings.UserID = config.UserIDDrop }},
		"no route":              {"target.amqp_url", "direct-to-queue", func(f *fixture) { f.queue.NoRoute = new("events") }, nil},
		"no route by name":      {"target.amqp_url", `"amq.default"`, func(f *fixture) { f.queue.NoRoute = new("") }, nil},
		"replay, no exchange":   {"restore.exchange_mapping", "is missing", replay(plan.Exchange{Missing: true}), replay(plan.Exchange{})},
		"replay, internal":      {"restore.publish_mode", "is internal", replay(plan.Exchange{Internal: true}), nil},
		"replay, no permission": {"target.amqp_url", "no permission", replay(plan.Exchange{Forbidden: true}), nil},
		"stream, tried": {"target.amqp_url", "read or write", func(f *fixture) {
			f.stream()
			f.queue.MayPublishToStream = plan.No
		}, func(f *fixture) { f.queue.MayPublishToStream = plan.Unknown }},
		"stream, by its permissions": {"target.amqp_url", "read or write", func(f *fixture) {
			f.stream()
			f.managed(shop(""), shop(grant("^$")))
		}, func(f *fixture) { f.managed(shop(""), shop(grant("^orders$"))) }},
		"stream's retention": {"", "max-length-bytes of 500", func(f *fixture) {
			f.stream()
			f.argument("x-max-length-bytes", "500")
			f.argument("x-stream-max-segment-size-bytes", "499")
		}, func(f *fixture) { f.argument("x-stream-max-segment-size-bytes", "500") }},
	})
}
