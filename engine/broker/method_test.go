package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

func version(t *testing.T, text string) broker.Version {
	t.Helper()
	v, err := broker.ParseVersion(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestDeliveryLimit(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		version string
		values  []int64
		want    int64
		limited bool
	}{
		{"3.13.7", nil, 0, false},
		{"3.13.7", []int64{5, -1}, -1, true},
		{"4.2.5", nil, 20, true},
		{"4.2.5", []int64{-1}, 0, false},
		{"4.2.5", []int64{7, -1, 30}, 7, true},
		{"4.3.0-rc.1", []int64{0}, 0, true},
	} {
		if got, limited := version(t, c.version).DeliveryLimit(config.Quorum, c.values...); got != c.want || limited != c.limited {
			t.Errorf("%s with %v: got %d, %v; want %d, %v", c.version, c.values, got, limited, c.want, c.limited)
		}
	}
}

func TestFromFourThreeOnlyALimitedQuorumQueueIsNacked(t *testing.T) {
	t.Parallel()
	limited := broker.Queue{Type: config.Quorum, Limited: true, DeliveryLimit: 20}
	unlimited := broker.Queue{Type: config.Quorum}
	for _, c := range []struct {
		version string
		queue   broker.Queue
		want    broker.Return
		counts  bool
	}{
		{"4.2.5", limited, broker.ByClosing, true},
		{"4.3.0", limited, broker.ByNack, false},
		{"4.3.0", unlimited, broker.ByClosing, false},
		{"5.0.0", limited, broker.ByNack, false},
	} {
		v := version(t, c.version)
		for _, strategy := range []config.RequeueStrategy{config.RequeueCancel, config.RequeueNack, config.RequeueReject, config.RequeueGet} {
			method, safe := v.Method(c.queue, broker.QueueState{Ready: 1}, strategy)
			if !safe || method.Get || method.Return != c.want || v.ReturnCounts(c.queue) != c.counts {
				t.Errorf("%s, %+v, %s: got %+v, safe %v, counts %v", c.version, c.queue, strategy, method, safe, v.ReturnCounts(c.queue))
			}
		}
	}
}

func TestFromFourThreeADelayedRetryCanCatchAReturn(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string]struct{ limited, unlimited bool }{
		"": {}, "disabled": {}, "all": {true, true}, "returned": {limited: true}, "failed": {unlimited: true},
	} {
		for limited, delayed := range map[bool]bool{true: want.limited, false: want.unlimited} {
			q := broker.Queue{Type: config.Quorum, Limited: limited, DelayedRetry: kind}
			if version(t, "4.3.5").ReturnIsDelayed(q) != delayed || version(t, "4.2.5").ReturnIsDelayed(q) {
				t.Errorf("%+v: want delayed to be %v on 4.3, and false on 4.2", q, delayed)
			}
		}
	}
}

func TestAnUnreadableVersionIsRefused(t *testing.T) {
	t.Parallel()
	if _, err := broker.ParseVersion("main"); !strings.Contains(fmt.Sprint(err), `"main"`) {
		t.Errorf("got %v, want an error that quotes the version", err)
	}
}
