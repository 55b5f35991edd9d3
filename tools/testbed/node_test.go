package testbed_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// One broker serves every step, because each start costs seconds.
func TestPrivateBroker(t *testing.T) {
	t.Parallel()
	node := testbed.PrivateBroker(t, testbed.Options{RequireClientCert: true})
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
