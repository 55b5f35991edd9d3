package testbed_test

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// One broker serves every step, because each start costs seconds.
func TestPrivateBroker(t *testing.T) {
	t.Parallel()
	node := testbed.PrivateBroker(t, testbed.Options{RequireClientCert: true, Plugins: []string{"rabbitmq_event_exchange"}})
	node.API(t, http.MethodGet, testbed.Path("exchanges", "/", "amq.rabbitmq.event"), nil, nil)
	v := node.VHost(t)
	v.Declare(t, "q", testbed.Quorum, nil)
	v.Fill(t, "q", 10)

	config, err := node.Certs.ClientConfig()
	must(t, err)
	conn, err := amqp.DialTLS(node.AMQPTLSURL(v.Name), config)
	must(t, err)
	must(t, conn.Close())
	if _, err := amqp.DialTLS(node.AMQPTLSURL(v.Name), &tls.Config{RootCAs: config.RootCAs}); err == nil {
		t.Error("a client without a certificate was let in")
	}

	for _, on := range []bool{true, false} {
		must(t, node.SetMemoryAlarm(t.Context(), on))
		testbed.Eventually(t, func() error {
			if err := node.Call(t.Context(), http.MethodGet, "/health/checks/alarms", nil, nil); (err != nil) != on {
				return errors.Join(fmt.Errorf("the alarm is not %t", on), err)
			}
			return nil
		})
	}

	must(t, node.Restart(t.Context()))
	v.DrainInOrder(t, "q", 10)

	must(t, node.Wipe(t.Context()))
	if _, err := node.Dial(v.Name); err == nil {
		t.Error("the vhost survived the wipe")
	}
}

func TestSharedSourceRunsTheReleasesThatItReports(t *testing.T) {
	t.Parallel()
	b := testbed.Source(t)
	out, err := b.Ctl(t.Context(), "eval",
		"[erpc:call(Node, rabbit_misc, version, []) || Node <- rabbit_nodes:list_running()].")
	must(t, err)
	var got []string
	must(t, json.Unmarshal([]byte(out), &got))
	want := []string{b.Version}
	if folder := os.Getenv(testbed.EnvPeerBroker); folder != "" {
		peer := testbed.BrokerIn(folder).Version
		want = append(want, peer, peer)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the nodes run %q, want %q", got, want)
	}
}
