package safety_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

func version(t *testing.T, text string) broker.Version {
	t.Helper()
	v, err := broker.ParseVersion(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// quorumFacts are those of a queue with ten messages, and the arguments and policy given as JSON.
func quorumFacts(t *testing.T, release string, machine int, arguments, policy string) safety.Facts {
	t.Helper()
	table := func(text string) definitions.Table {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal([]byte(text), &fields); err != nil {
			t.Fatal(err)
		}
		return definitions.TableOf(fields)
	}
	rules := definitions.Rules{Queue: definitions.Queue{Name: "q", Type: config.Quorum, Arguments: table(arguments)}}
	if policy != "" {
		rules.Policy = definitions.Policy{Name: "house", Definition: table(policy)}
	}
	v := version(t, release)
	return safety.Facts{Version: v, MachineVersion: machine, Queue: rules.Reader(v), State: broker.QueueState{Ready: 10}}
}

func codeOf(f safety.Facts) reason.Code {
	if refusal := safety.Decide(f).Refusal; refusal != nil {
		return refusal.Code
	}
	return ""
}

func TestANackIsTakenForFreeOnlyOnTheMachineWhereItWasShownToBe(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		release   string
		machine   int
		arguments string
		want      safety.Return
		counts    bool
	}{
		{"4.2.5", 0, `{}`, safety.ByClosing, true},
		{"4.2.5", 8, `{}`, safety.ByClosing, true},
		{"4.3.5", 8, `{}`, safety.ByNack, false},
		{"4.3.5", 7, `{}`, safety.ByNack, true},
		{"4.3.5", 0, `{}`, safety.ByNack, true},
		{"4.3.5", 9, `{}`, safety.ByNack, true},
		{"4.3.5", 8, `{"x-delivery-limit": -1}`, safety.ByClosing, false},
		{"4.4.0", 8, `{}`, safety.ByClosing, true},
		{"5.0.0", 9, `{}`, safety.ByClosing, true},
	} {
		f := quorumFacts(t, c.release, c.machine, c.arguments, "")
		for _, f.Strategy = range []config.RequeueStrategy{config.RequeueCancel, config.RequeueNack, config.RequeueReject, config.RequeueGet} {
			if v := safety.Decide(f); v.Refusal != nil || v.Method.Get || v.Method.Return != c.want || f.ReturnCounts() != c.counts {
				t.Errorf("%+v, %s: got %+v, counts %v", c, f.Strategy, v, f.ReturnCounts())
			}
		}
	}
}

func TestSettingsThatWouldDisturbAQuorumQueuesReturnAreRefused(t *testing.T) {
	t.Parallel()
	delayed := func(kind string, limit int) string {
		return fmt.Sprintf(`{"x-delayed-retry-type": %q, "x-delayed-retry-min": 500, "x-delivery-limit": %d}`, kind, limit)
	}
	for _, c := range []struct {
		release   string
		machine   int
		arguments string
		depth     int64
		want      reason.Code
	}{
		{"4.2.5", 7, `{}`, 1_000_000, ""},
		{"4.2.5", 7, `{"x-consumer-timeout": 1000}`, 100_000, ""},
		{"4.2.5", 7, `{"x-consumer-timeout": 120000}`, 1_000_000, reason.ConsumerTimeout},
		{"4.3.5", 8, `{"x-consumer-timeout": 120000}`, 1_000_000, ""},
		{"4.4.0", 8, `{"x-consumer-timeout": 120000}`, 1_000_000, reason.ConsumerTimeout},
		{"4.3.5", 8, `{"x-delayed-retry-type": "all"}`, 1, ""},
		{"4.3.5", 8, delayed("all", 5), 1, reason.DelayedRetry},
		{"4.3.5", 0, delayed("all", 5), 1, reason.DelayedRetry},
		{"4.3.5", 7, delayed("all", 5), 1, ""},
		{"4.3.5", 8, delayed("disabled", 5), 1, ""},
		{"4.3.5", 8, delayed("failed", 5), 1, ""},
		{"4.3.5", 8, delayed("failed", -1), 1, reason.DelayedRetry},
		{"4.3.5", 8, delayed("returned", 5), 1, reason.DelayedRetry},
		{"4.3.5", 8, delayed("returned", -1), 1, ""},
		{"4.2.5", 8, delayed("failed", 5), 1, reason.DelayedRetry},
		{"4.4.0", 9, delayed("failed", 5), 1, reason.DelayedRetry},
		{"4.4.0", 9, delayed("returned", -1), 1, reason.DelayedRetry},
	} {
		f := quorumFacts(t, c.release, c.machine, c.arguments, "")
		if f.State.Ready = c.depth; codeOf(f) != c.want {
			t.Errorf("%+v: got %q", c, codeOf(f))
		}
	}
}

func TestForcingOverridesRisksButNotWhatWouldFalsifyABackup(t *testing.T) {
	t.Parallel()
	for code, c := range map[reason.Code]struct {
		spoil    func(*safety.Facts)
		forcible bool
	}{
		reason.NoRescue:             {func(f *safety.Facts) { f.NoRescue = broker.ErrDenied }, true},
		reason.LimitHalfUsed:        {func(f *safety.Facts) { f.Usage.Returns = 10 }, true},
		reason.LimitUnknown:         {func(f *safety.Facts) { f.Queue.LimitDoubt = "of a tie" }, true},
		reason.BrokerMemory:         {func(f *safety.Facts) { f.Headroom = &safety.Headroom{} }, true},
		reason.SpoolSpace:           {func(f *safety.Facts) { f.MeanSize, f.SpoolRoom = 1000, new(int64(9999)) }, true},
		reason.NoLock:               {func(f *safety.Facts) { f.NoLock = amqp091.ErrNoLock }, false},
		reason.SingleActiveConsumer: {func(f *safety.Facts) { f.Queue.SingleActiveConsumer, f.State.Consumers = true, 1 }, false},
	} {
		f := quorumFacts(t, "4.2.5", 7, `{}`, "")
		c.spoil(&f)
		if codeOf(f) != code {
			t.Fatalf("got %q, want %q", codeOf(f), code)
		}
		offered := strings.Contains(safety.Decide(f).Refusal.Reason().Text, "force_queues")
		if f.Forced = true; (codeOf(f) == "") != c.forcible || offered && !c.forcible {
			t.Errorf("%s: forced, got %q; force is offered: %v", code, codeOf(f), offered)
		}
	}
}

func TestMessagesTakenWithGetGoBackByClosing(t *testing.T) {
	t.Parallel()
	for _, strategy := range []config.RequeueStrategy{config.RequeueCancel, config.RequeueNack, config.RequeueReject, config.RequeueGet} {
		f := safety.Facts{Queue: safety.Queue{Queue: broker.Queue{Type: config.Classic}, AutoDelete: true}, Strategy: strategy}
		if m := safety.Decide(f).Method; !m.Get || m.Return != safety.ByClosing {
			t.Errorf("%s: got %+v", strategy, m)
		}
	}
}

func TestTheRemedyKeepsALimitThatTheQueueReliesOn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		release, arguments, policy string
		want                       []string
	}{
		{"4.2.5", `{}`, "", []string{`{"delivery-limit":-1}`, "never removed"}},
		{"4.2.5", `{"x-dead-letter-exchange": "dlx"}`, "", []string{`{"delivery-limit":40}`, "20 more times before it is dead-lettered"}},
		{"4.2.5", `{}`, `{"delivery-limit": 5, "dead-letter-exchange": "dlx"}`, []string{
			`{"dead-letter-exchange":"dlx","delivery-limit":22}`, "17 more times", `changes to policy "house" no longer reach`,
		}},
		{"4.2.5", `{"x-delivery-limit": 20}`, "", []string{"x-delivery-limit argument", "before it is dropped"}},
		{"3.13.7", `{}`, `{"delivery-limit": -1}`, []string{`{"delivery-limit":1000000}`}},
	} {
		f := quorumFacts(t, c.release, 7, c.arguments, c.policy)
		f.Usage.Returns = 10
		for _, words := range c.want {
			if remedy := safety.Decide(f).Refusal.Reason().Text; !strings.Contains(remedy, words) {
				t.Errorf("%q is missing from: %s", words, remedy)
			}
		}
	}
}

func TestConfigurePermissionIsAskedForOnlyWhereAPassiveDeclareNeedsIt(t *testing.T) {
	t.Parallel()
	for release, needs := range map[string]bool{"4.2.5": false, "4.2.6": true, "4.2.7": false, "4.3.0": true, "4.3.1": false} {
		why, explained := errors.AsType[reason.Reason](safety.ExplainDenial(version(t, release), broker.ErrDenied))
		if explained != needs || needs && (why.Code != reason.Denied || !strings.Contains(why.Text, "configure permission")) {
			t.Errorf("%s: got %+v", release, why)
		}
	}
}
