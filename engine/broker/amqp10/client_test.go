package amqp10_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func endpoint(b *testbed.Broker) broker.Endpoint {
	return broker.Endpoint{Host: testbed.Host, Port: b.AMQPPort, Username: testbed.Username, Password: testbed.Password}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// data is a message with only a data section.
func data(body []byte) []byte { return append([]byte{0, 0x53, 0x75, 0xa0, byte(len(body))}, body...) }

func TestEveryRouteKeepsItsKeyAndItsPlaceOverTLS(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	v.Declare(t, "q", testbed.Quorum, nil)
	v.Exchange(t, "a/b c+%", "fanout")
	v.Bind(t, "q", "a/b c+%", "")
	e := endpoint(v.Broker)
	var err error
	e.TLS, err = v.Broker.Certs.ClientConfig()
	must(t, err)
	e.TLS.ServerName, e.Port = testbed.Host, v.Broker.AMQPTLSPort
	p, err := amqp10.OpenPublisher(t.Context(), e, v.Name, nil)
	must(t, err)
	defer p.Close()

	// There are more keys than a session has links, and more messages than a link has credit.
	const count = 900
	key := func(n int) string {
		if n%2 == 0 {
			return ""
		}
		return fmt.Sprintf("k/%d ~é+", n)
	}
	for n := range count {
		must(t, p.Publish(t.Context(), &message.Message{Exchange: []byte("a/b c+%"), RoutingKey: []byte(key(n)), Body: data(testbed.Body(n, 0))}))
	}
	must(t, p.Flush(t.Context()))
	must(t, p.Wait(t.Context(), count))

	for n, d := range v.Drain(t, "q", count) {
		if testbed.Number(d.Body) != n || d.RoutingKey != key(n) {
			t.Fatalf("message %d is %q with key %q", n, d.Body, d.RoutingKey)
		}
	}
}

func TestAReceiverAcceptsInBulkAndReturnsTheRestInOrder(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, acceptsInBulk)
}

func acceptsInBulk(t *testing.T, b *testbed.Broker) {
	for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
		v := b.VHost(t)
		v.Declare(t, "a q/%", queueType, nil)
		amqp10test.Send(t, v, amqp10test.Queue("a q/%"), amqp10test.Numbered(0, 600)...)
		var last []byte
		r, err := amqp10.OpenReceiver(t.Context(), endpoint(v.Broker), v.Name, "a q/%", amqp10.ReceiverOptions{
			OnDelivery: func(d *amqp10.Delivery) { last = bytes.Clone(d.Body) },
		})
		must(t, err)
		defer r.Close()
		must(t, r.Grant(t.Context(), 700))
		must(t, r.Sync(t.Context()))
		if r.Credit() != 100 || !bytes.HasSuffix(last, testbed.Body(599, 0)) {
			t.Fatalf("%s: %d credit is left, and the last message is %q", queueType, r.Credit(), last)
		}
		must(t, r.Ack(t.Context(), 100, true))
		must(t, r.Ack(t.Context(), 250, true))
		must(t, r.Stop(t.Context()))
		must(t, r.Detach(t.Context()))

		v.WaitDepth(t, "a q/%", 350)
		for i, n := range testbed.Numbers(v.Drain(t, "a q/%", 350)) {
			if n != 250+i {
				t.Fatalf("%s: message %d is at %d", queueType, n, i)
			}
		}
	}
}

func TestRefusalsHaveTheirClass(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	v.Declare(t, "q", testbed.Classic, nil)
	v.Declare(t, "full", testbed.Classic, map[string]any{"x-max-length": 0, "x-overflow": "reject-publish"})
	admin, limited, wrong := endpoint(v.Broker), endpoint(v.Broker), endpoint(v.Broker)
	user := v.User(t, testbed.Permissions{Configure: "^$", Write: "^$", Read: "^$"})
	limited.Username, limited.Password, wrong.Password = user.Name, config.Secret(user.Password), "not-the-password"
	certificate := admin
	certificate.CertificateLogin = true

	receive := func(e broker.Endpoint, vhost, queue string) error {
		r, err := amqp10.OpenReceiver(t.Context(), e, vhost, queue, amqp10.ReceiverOptions{})
		if err == nil {
			r.Close()
		}
		return err
	}
	publish := func(e broker.Endpoint, exchange, key string) error {
		p, err := amqp10.OpenPublisher(t.Context(), e, v.Name, nil)
		must(t, err)
		defer p.Close()
		must(t, p.Publish(t.Context(), &message.Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Body: data(nil)}))
		must(t, p.Flush(t.Context()))
		return p.Wait(t.Context(), 1)
	}
	for name, c := range map[string]struct{ got, want error }{
		"wrong password":   {receive(wrong, v.Name, "q"), broker.ErrDenied},
		"no certificate":   {receive(certificate, v.Name, "q"), broker.ErrDenied},
		"missing queue":    {receive(admin, v.Name, "missing"), broker.ErrNotFound},
		"may not read":     {receive(limited, v.Name, "q"), broker.ErrDenied},
		"may not write":    {publish(limited, "", "q"), broker.ErrDenied},
		"missing exchange": {publish(admin, "missing", "k"), broker.ErrNotFound},
		"no binding":       {publish(admin, "amq.direct", "k"), broker.ErrUnroutable},
		"full queue":       {publish(admin, "", "full"), broker.ErrRejected},
	} {
		if !errors.Is(c.got, c.want) || strings.Contains(c.got.Error(), "not-the-password") {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
