package restore_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A loginFunc has the job connect as a new user with the given permissions and tags.
type loginFunc func(permissions testbed.Permissions, tags ...string) testbed.User

// eachView runs a test as a user whose permissions an administrator's API
// shows, and as one who has to find them out.
func eachView(t *testing.T, test func(t *testing.T, s *scene, login loginFunc)) {
	t.Helper()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		for _, view := range []string{"permissions shown", "permissions hidden"} {
			t.Run(view, func(t *testing.T) {
				t.Parallel()
				s := sceneOn(t, b.VHost(t))
				test(t, s, func(permissions testbed.Permissions, tags ...string) testbed.User {
					user := s.target.User(t, permissions, append(tags, "management")...)
					s.connectAs(user)
					if view == "permissions hidden" {
						s.job.Target.ManagementUsername, s.job.Target.ManagementPassword = user.Name, config.Secret(user.Password)
					}
					return user
				})
			})
		}
	})
}

func TestForbiddenExchangesAreAvoided(t *testing.T) {
	t.Parallel()
	eachView(t, func(t *testing.T, s *scene, login loginFunc) {
		s.target.Declare(t, "q", testbed.Classic, nil)
		s.target.Bind(t, "q", "amq.direct", "open.key")
		s.target.Bind(t, "q", "amq.topic", "#")
		user := login(testbed.Permissions{Configure: ".*", Read: ".*", Write: `^(q|amq\.topic|rabbitmq-backup\..*)$`})
		s.target.Broker.API(t, "PUT", testbed.Path("topic-permissions", s.target.Name, user.Name),
			map[string]string{"exchange": "amq.topic", "write": `^open\.`, "read": ".*"}, nil)
		ways := [][2]string{{"amq.topic", "open.key"}, {"amq.topic", "closed.key"}, {"amq.direct", "open.key"}, {"", "q"}}
		s.save(stored{name: "q", count: 40, edit: func(i int, record *message.Message, properties *content.Properties) {
			via(ways[i%4][0], ways[i%4][1])(i, record, properties)
		}})

		want(t, "ways", s.run().Queues[0].Delivery, restorereport.Delivery{OriginalExchange: 10, PrivateExchange: 30})
		for i, delivery := range s.target.Drain(t, "q", 40) {
			want(t, "message", fmt.Sprint(testbed.Number(delivery.Body), delivery.RoutingKey), fmt.Sprint(i, ways[i%4][1]))
		}
	})
}

func TestMissingPermissionFailsThePlan(t *testing.T) {
	t.Parallel()
	eachView(t, func(t *testing.T, s *scene, login loginFunc) {
		s.target.Declare(t, "q", testbed.Classic, nil)
		s.save(stored{name: "q", count: 5, edit: via("amq.headers", "key")})
		login(testbed.Permissions{Configure: "^$", Read: "^$", Write: "^$"})
		want(t, "status", s.fail(`"q"`, "lacks the permission", "Grant").Status, restorereport.Refused)
		// Read lets the plan count the queue's messages, but gives no way to deliver any.
		login(testbed.Permissions{Configure: "^$", Read: "^q$", Write: "^$"})
		want(t, "status", s.fail(`"q"`, "lacks the permission", "Grant", "direct-to-queue").Status, restorereport.Refused)

		s.job.Restore.PublishMode = config.PublishDirect
		s.fail("lacks the permission", "amq.default")
		login(testbed.Permissions{Configure: "^$", Read: "^q$", Write: `^amq\.default$`})
		want(t, "ways", s.run().Queues[0].Delivery, restorereport.Delivery{DefaultExchange: 5})
		s.target.DrainInOrder(t, "q", 5)
	})
}

func TestForeignUserIDNeedsTheTag(t *testing.T) {
	t.Parallel()
	eachView(t, func(t *testing.T, s *scene, login loginFunc) {
		s.save(stored{name: "q", count: 1, edit: withText(content.UserID, "someone")})
		login(testbed.FullAccess)
		want(t, "status", s.fail("impersonator").Status, restorereport.Refused)
		login(testbed.FullAccess, "impersonator")
		s.run()
		want(t, "user_id", s.target.Drain(t, "q", 1)[0].UserId, "someone")
	})
}

func TestWithoutManagementAccess(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.withoutManagement()
	s.save(stored{name: "q", count: 5, edit: via("amq.fanout", "key")})
	s.fail(`"q"`, "missing")
	for _, queue := range []string{"q", "bystander"} {
		s.target.Declare(t, queue, testbed.Classic, nil)
		s.target.Bind(t, queue, "amq.fanout", "")
	}
	report := s.run()
	want(t, "ways", report.Queues[0].Delivery, restorereport.Delivery{PrivateExchange: 5})
	wantWords(t, strings.Join(report.Unchecked, "\n"), "limits", "bindings")
	s.target.DrainInOrder(t, "q", 5)
	want(t, "the bystander's depth", s.target.Depth(t, "bystander"), 0)
}

func TestQueueThatNeedsAForbiddenPrivateExchangeFailsThePlan(t *testing.T) {
	t.Parallel()
	eachView(t, func(t *testing.T, s *scene, login loginFunc) {
		for queue, key := range map[string]string{"allowed": "both", "shares": "both", "alone": "own"} {
			s.target.Declare(t, queue, testbed.Classic, nil)
			s.target.Bind(t, queue, "amq.direct", key)
		}
		s.save(
			stored{name: "allowed", count: 5, edit: via("amq.direct", "both")},
			stored{name: "alone", count: 5, edit: via("amq.direct", "own")},
			stored{name: "shares", count: 5, edit: via("amq.direct", "both")})
		login(testbed.Permissions{Configure: ".*", Read: ".*", Write: `^(allowed|amq\.direct|rabbitmq-backup\..*)$`})
		want(t, "problems", len(s.fail(`"shares"`, "lacks the permission").Plan.Problems), 1)

		s.job.Restore.Queues.Exclude = []string{"shares"}
		s.run()
		s.target.DrainInOrder(t, "allowed", 5)
		s.target.DrainInOrder(t, "alone", 5)
		want(t, "the depth of the queue left out", s.target.Depth(t, "shares"), 0)
	})
}

// The firehose shows every message that the broker routes, also in a transaction.
func TestPlanRoutesNoMessage(t *testing.T) {
	t.Parallel()
	// The broker keeps one list of traced vhosts, and loses one of two changes made at once.
	var tracing sync.Mutex
	eachView(t, func(t *testing.T, s *scene, login loginFunc) {
		tracing.Lock()
		defer tracing.Unlock()
		s.target.Broker.API(t, "PUT", testbed.Path("vhosts", s.target.Name), map[string]bool{"tracing": true}, nil)
		s.target.Declare(t, "firehose", testbed.Classic, nil)
		s.target.Bind(t, "firehose", "amq.rabbitmq.trace", "publish.#")
		s.target.Declare(t, "q", testbed.Classic, nil)
		s.target.Bind(t, "q", "amq.fanout", "")
		s.save(stored{name: "q", count: 1, edit: via("amq.fanout", "key")})
		login(testbed.FullAccess)
		for _, mode := range []config.PublishMode{config.PublishExchange, config.PublishReplay} {
			s.job.Restore.PublishMode = mode
			must(t, s.plan().Err())
		}
		s.target.Publish(t, "amq.fanout", "marker", 1, testbed.Numbered(0, 0))
		want(t, "the only traced message", fmt.Sprint(s.target.Drain(t, "firehose", 1)[0].Headers["routing_keys"]), "[marker]")
	})
}

func TestRestoreKeepsWithinAConnectionLimit(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.MaxConcurrentQueues, s.job.Restore.RateLimitMessagesPerSec = 16, 1000
	var queues []stored
	for i := range 16 {
		queues = append(queues, stored{name: fmt.Sprint(i), count: 100})
	}
	s.save(queues...)
	allow := func(n int) {
		s.target.Broker.API(t, "PUT", testbed.Path("vhost-limits", s.target.Name, "max-connections"), map[string]int{"value": n}, nil)
	}
	allow(2)
	want(t, "status", s.fail("max-connections").Status, restorereport.Refused)
	allow(12)
	want(t, "restored", s.run().RestoredMessages, 1600)
}

func TestRestoreKeepsWithinItsUsersLimits(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"max-channels", "max-connections"} {
		s := newScene(t)
		s.job.Restore.MaxConcurrentQueues = 16
		s.save(shallowQueues(60, 20)...)
		user := s.target.User(t, testbed.FullAccess)
		s.target.Broker.API(t, "PUT", testbed.Path("user-limits", user.Name, limit), map[string]int{"value": 12}, nil)
		s.connectAs(user)
		want(t, "restored under "+limit, s.run().RestoredMessages, 1200)
	}
}
