package companion_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestACompanionGetsWhatEveryRouteGivesItsQueue(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		ch := v.Channel(t)
		v.Declare(t, "orders", "classic", nil)
		v.Declare(t, "retry", "classic", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "inner"})
		v.Exchange(t, "inner", "fanout")
		v.Bind(t, "orders", "inner", "")
		v.Bind(t, "orders", "amq.direct", "order")
		v.Bind(t, "orders", "amq.topic", "order.*")
		must(t, ch.ExchangeBind("inner", "", "amq.fanout", false, nil))
		// Each value on the right is what the management API shows for the one on the left.
		lookalikes := [][2]any{{nil, nil}, {amqp.Decimal{Scale: 2, Value: 314}, 2.314}, {"\xff", "Not UTF-8, base64 is: /w=="}, {int16(7), "7"}, {1.5, "1.5"}}
		for i, pair := range lookalikes {
			must(t, ch.QueueBind("orders", "", "amq.headers", false, amqp.Table{"x-match": "all", fmt.Sprint("h", i): pair[0]}))
		}

		j := newJob(t, v, "orders")
		first := j.sync(t)["orders"]
		equal(t, "the refusal", first.Refusal.Text, "")
		equal(t, "created", first.Created, true)
		other := newJob(t, v, "orders").sync(t)["orders"]
		equal(t, "the second job names the first", strings.Contains(fmt.Sprint(other.Warnings), string(j.config.ID)), true)

		send(t, v, "amq.direct", "order", "direct", nil)
		send(t, v, "amq.direct", "else", "cc", amqp.Table{"CC": []any{"order"}})
		send(t, v, "amq.direct", "else", "bcc", amqp.Table{"BCC": []any{"order"}})
		send(t, v, "amq.direct", "else", "unrouted", nil)
		send(t, v, "amq.topic", "order.new", "topic", nil)
		send(t, v, "amq.fanout", "", "exchange to exchange", nil)
		send(t, v, "", "retry", "dead letter", nil)
		want := []string{"direct", "cc", "bcc", "topic", "exchange to exchange", "dead letter"}
		for i, pair := range lookalikes {
			name := fmt.Sprint("h", i)
			send(t, v, "amq.headers", "", name, amqp.Table{name: pair[0]})
			if want = append(want, name); pair[1] != nil {
				send(t, v, "amq.headers", "", "lookalike", amqp.Table{name: pair[1]})
			}
		}
		for _, queue := range []string{"orders", first.Companion, other.Companion} {
			equal(t, queue, slices.Sorted(slices.Values(bodies(v.Drain(t, queue, len(want))))), slices.Sorted(slices.Values(want)))
		}

		again := j.restart().sync(t)["orders"]
		equal(t, "changed by a restart", again.Created || again.Rebound, false)
		equal(t, "CreatedAt after a restart", again.CreatedAt, first.CreatedAt)
		equal(t, "BoundAt after a restart", again.BoundAt, first.BoundAt)
	})
}

func TestACompanionFollowsItsQueue(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		ch := v.Channel(t)
		v.Declare(t, "orders", "classic", nil)
		v.Bind(t, "orders", "amq.direct", "order")
		j := newJob(t, v, "orders")
		first := j.sync(t)["orders"]
		notes := j.config.ID.Exchange()

		typed := amqp.Table{"price": amqp.Decimal{Scale: 2, Value: 314}, "raw": []byte{0xff}}
		must(t, ch.QueueBind("orders", "", "amq.headers", false, typed))
		added := j.sync(t)["orders"]
		if added.Created || !added.Rebound || !added.BoundAt.After(first.BoundAt) {
			t.Errorf("after a new binding the state is %+v, want only a later BoundAt", added)
		}
		equal(t, "the bindings", sourcesOf(t, v, first.Companion), []string{"amq.direct", "amq.headers", notes})

		must(t, ch.QueueUnbind("orders", "", "amq.headers", typed))
		equal(t, "BoundAt after a binding went", j.sync(t)["orders"].BoundAt, added.BoundAt)
		equal(t, "the bindings", sourcesOf(t, v, first.Companion), []string{"amq.direct", notes})

		v.OperatorPolicy(t, "strict", ".*", map[string]any{"message-ttl": 600_000})
		equal(t, "the refusal", j.sync(t)["orders"].Refusal.Code, reason.JournalPolicy)
		equal(t, "the bindings", sourcesOf(t, v, first.Companion), nil)
		// This is the remedy that the refusal gives.
		b.API(t, http.MethodPut, testbed.Path("operator-policies", v.Name, "journal-companions"), map[string]any{
			"pattern": `^rabbitmq-backup\.journal\.`, "apply-to": "queues", "priority": 1, "definition": map[string]any{"delivery-limit": 1_000_000_000},
		}, nil)
		equal(t, "a gap after the refusal", j.restart().sync(t)["orders"].BoundAt.After(added.BoundAt), true)

		whole := j.sync(t)["orders"]
		b.API(t, http.MethodDelete, testbed.Path("policies", v.Name, j.config.ID.Policy()), nil, nil)
		equal(t, "a gap after the policy was deleted", j.sync(t)["orders"].BoundAt.After(whole.BoundAt), true)
		b.API(t, http.MethodGet, testbed.Path("policies", v.Name, j.config.ID.Policy()), nil, nil)

		send(t, v, "amq.direct", "order", "last", nil)
		_, err := ch.QueueDelete("orders", false, false, false)
		must(t, err)
		j.sync(t)
		retired := j.sync(t)["orders"]
		equal(t, "retired", retired.Retired, true)
		equal(t, "the bindings", sourcesOf(t, v, first.Companion), nil)
		last, _, err := ch.Get(retired.Companion, true)
		must(t, err)
		equal(t, "the message that kept the companion", string(last.Body), "last")
		testbed.Eventually(t, func() error {
			if len(j.sync(t)) > 0 {
				return errors.New("the empty companion is still there")
			}
			return nil
		})
		equal[any](t, "the queues", v.Definitions(t)["queues"], []any{})
	})
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		ch := v.Channel(t)
		v.Exchange(t, "hash", "x-consistent-hash")
		v.Exchange(t, "secret", "fanout")
		v.Policy(t, "expiry", "^expires-by-policy$", map[string]any{"expires": 3_600_000})
		for name, exchange := range map[string]string{
			"hashed": "hash", "traced": "amq.rabbitmq.trace", "unreadable": "secret", "expires-by-policy": "amq.direct", "fine": "amq.direct", "no-room": "amq.direct",
		} {
			v.Declare(t, name, "classic", nil)
			v.Bind(t, name, exchange, "1")
		}
		v.Declare(t, "unbound", "classic", nil)
		v.Declare(t, "expires", "classic", amqp.Table{"x-expires": 3_600_000})
		v.Declare(t, "stream", "stream", nil)
		v.Declare(t, "nested", "classic", nil)
		must(t, ch.QueueBind("nested", "", "amq.headers", false, amqp.Table{"list": []any{int32(1)}}))
		_, err := ch.QueueDeclare("exclusive", false, false, true, false, nil)
		must(t, err)
		_, err = ch.QueueDeclare("auto-delete", true, true, false, false, nil)
		must(t, err)
		want := map[string]reason.Code{
			"hashed": reason.JournalExchange, "traced": reason.JournalExchange, "nested": reason.JournalBinding, "unbound": reason.JournalNoBinding,
			"expires": reason.JournalTemporaryQueue, "expires-by-policy": reason.JournalTemporaryQueue,
			"exclusive": reason.JournalTemporaryQueue, "auto-delete": reason.JournalTemporaryQueue,
			"stream": reason.JournalQueueType, "unreadable": reason.Denied, "fine": "", "no-room": "",
		}
		planned := func(j *job) map[string]reason.Code {
			plan, err := j.Plan(t.Context())
			must(t, err)
			codes := map[string]reason.Code{}
			for _, q := range plan.Queues {
				codes[q.Name] = q.ReasonCode
			}
			return codes
		}
		before := v.Definitions(t)

		permissions := leastPermissions
		permissions.Read = `^(amq|rabbitmq-backup)\.|^hash$`
		j := newJobAs(t, v, v.User(t, permissions, "policymaker"), "*", "stream")
		equal(t, "the refusals", planned(j), want)
		denied := map[string]reason.Code{"fine": reason.Denied}
		equal(t, "without the tag", planned(newJobAs(t, v, v.User(t, leastPermissions, "management"), "fine")), denied)
		for _, lacking := range []testbed.Permissions{{Write: ".*", Read: ".*"}, {Configure: ".*", Read: ".*"}, {Configure: ".*", Write: ".*", Read: "^amq"}} {
			equal(t, fmt.Sprint("with ", lacking), planned(newJobAs(t, v, v.User(t, lacking, "policymaker"), "fine")), denied)
		}
		equal(t, "the definitions after the dry runs", v.Definitions(t), before)

		b.API(t, http.MethodPut, testbed.Path("vhost-limits", v.Name, "max-queues"), map[string]int{"value": len(want) + 1}, nil)
		want["no-room"], want["unreadable"] = reason.JournalQueueLimit, reason.JournalQueueLimit
		states := j.restart().sync(t)
		for name, code := range want {
			equal(t, name, states[name].Refusal.Code, code)
			equal(t, name+" has a companion", states[name].Companion != "", name == "fine")
		}
	})
}

func TestRemovalLeavesTheDefinitionsAsTheyWere(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "orders", "classic", nil)
		v.Bind(t, "orders", "amq.topic", "order.#")
		before := v.Definitions(t)
		j := newJob(t, v, "orders")
		plan, err := j.Plan(t.Context())
		must(t, err)
		name := j.sync(t)["orders"].Companion
		remove := func(discard bool) (*companion.Removal, error) {
			removal, err := companion.PlanRemoval(t.Context(), j.broker, j.config.ID)
			must(t, err)
			return removal, removal.Apply(t.Context(), discard)
		}
		send(t, v, "amq.topic", "order.new", "unstored", nil)
		journaled := v.Definitions(t)

		removal, err := remove(false)
		equal(t, fmt.Sprint(err), errors.Is(err, companion.ErrUnstored), true)
		equal(t, "unstored", removal.Unstored, []companion.Unstored{{Vhost: v.Name, Queue: "orders", Messages: 1}})
		equal(t, "the objects in the dry run", len(plan.Create), len(removal.Objects))

		consumer := v.Channel(t)
		_, err = consumer.Consume(name, "job", false, false, false, false, nil)
		must(t, err)
		_, err = remove(true)
		equal(t, fmt.Sprint(err), errors.Is(err, companion.ErrRunning), true)
		equal(t, "the definitions after two refusals", v.Definitions(t), journaled)

		must(t, consumer.Close())
		testbed.Eventually(t, func() error { _, err := remove(true); return err })
		equal(t, "the definitions", v.Definitions(t), before)
		v.WaitDepth(t, "orders", 1)
	})
}
