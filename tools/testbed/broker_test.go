package testbed_test

import (
	"crypto/tls"
	"net/http"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestQueuesGiveBackWhatWasPublished(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
			v.Declare(t, queueType, queueType, nil)
			v.Fill(t, queueType, 0)
			v.Fill(t, queueType, 2345)
			v.DrainInOrder(t, queueType, 2345)
			v.WaitDepth(t, queueType, 0)
		}
		v.Declare(t, "log", testbed.Stream, nil)
		v.Publish(t, "", "log", 3, testbed.Numbered(7, 100))
		if got := testbed.Numbers(v.ReadStream(t, "log", 3)); !slices.Equal(got, []int{7, 8, 9}) {
			t.Errorf("stream holds %v", got)
		}
	})
}

func TestUserHasOnlyTheGivenPermissions(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	conn, err := amqp.Dial(v.URLFor(v.User(t, testbed.Permissions{Configure: "^mine$"})))
	must(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	must(t, err)
	must(t, testbed.DeclareQueue(ch, "mine", testbed.Classic, nil))
	if testbed.DeclareQueue(ch, "theirs", testbed.Classic, nil) == nil {
		t.Error("the user declared a queue outside its pattern")
	}
}

func TestEveryTLSListenerPresentsTheCertificate(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		var overview struct {
			Version string `json:"rabbitmq_version"`
		}
		b.API(t, http.MethodGet, "/overview", nil, &overview)
		if overview.Version != b.Version {
			t.Errorf("the broker is %s, want %s", overview.Version, b.Version)
		}
		config, err := b.Certs.ClientConfig()
		must(t, err)
		for _, port := range []int{b.AMQPTLSPort, b.StreamTLSPort, b.ManagementTLSPort} {
			conn, err := (&tls.Dialer{Config: config}).DialContext(t.Context(), "tcp", testbed.Addr(port))
			must(t, err)
			must(t, conn.Close())
		}
	})
}
