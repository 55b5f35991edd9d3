package stream_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestEntriesAreReadAsTheOfficialClientWroteThem(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		s := streamtest.New(t, b.VHost(t), "events", nil)
		if status := s.Status(t, "app"); !status.Empty {
			t.Fatalf("a new stream's status is %+v", status)
		}
		want := s.AppendOddities(t)
		s.StoreOffset(t, "app", 3)
		s.MustHold(t, want)
		status := s.Status(t, "app", "absent")
		if status.LastChunk != int64(len(want)) || len(status.Consumers) != 1 || status.Consumers["app"] != 3 {
			t.Errorf("status = %+v", status)
		}
	})
}

func TestTheOfficialClientReadsStoredOffsets(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		s := streamtest.New(t, b.VHost(t), "events", nil)
		env := streamtest.Environment(t, s.VHost)
		defer env.Close()
		for _, want := range []int64{0, 1 << 40} {
			s.StoreOffset(t, "app", want)
			if got, err := env.QueryOffset("app", s.Name); got != want || err != nil {
				t.Errorf("the stored offset is %d, %v; want %d", got, err, want)
			}
		}
		err := streamtest.Client(t, streamtest.Settings(s.VHost)).StoreOffset(t.Context(), "absent", "app", 1)
		if !errors.Is(err, broker.ErrNotFound) {
			t.Errorf("got %v for a missing stream", err)
		}
	})
}

func publishAll(t *testing.T, client *stream.Client, first int64, entries [][]byte, largest int64) (stored int64) {
	t.Helper()
	p, err := client.NewPublisher(t.Context(), "events", "restore", largest)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	for i, entry := range entries {
		if err := p.Publish(t.Context(), first+int64(i), entry); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(p.Flush(t.Context()), p.Wait(t.Context(), first+int64(len(entries))-1)); err != nil {
		t.Fatal(err)
	}
	return p.Stored
}

func TestNumbersSentTwiceAreStoredOnce(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		s := streamtest.New(t, b.VHost(t), "events", nil)
		client := streamtest.Client(t, streamtest.Settings(s.VHost))
		entries := streamtest.Numbered(t, 0, 40_000, 10)
		publishAll(t, client, 1, entries[:100], 100)
		if stored := publishAll(t, client, 51, entries[50:], 100); stored != 100 {
			t.Errorf("the broker had %d, want 100", stored)
		}
		s.MustHold(t, entries)
	})
}

func TestCreditFollowsChunksOfAnySize(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		large := 3 << 20
		if b.AtLeast(4, 3) {
			large = 1_000_000 // It enforces stream.frame_max.
		}
		s := streamtest.New(t, b.VHost(t), "events", nil)
		p, err := streamtest.Client(t, streamtest.Settings(s.VHost)).NewPublisher(t.Context(), s.Name, "one-by-one", int64(2*large))
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		entries := slices.Concat(streamtest.Numbered(t, 0, 8, large), streamtest.Numbered(t, 8, 1400, 10), streamtest.Numbered(t, 1408, 8, large))
		for i, entry := range entries {
			if err := errors.Join(p.Publish(t.Context(), int64(i+1), entry), p.Flush(t.Context()), p.Wait(t.Context(), int64(i+1))); err != nil {
				t.Fatal(err)
			}
		}
		s.MustHold(t, entries)
	})
}

func TestAnyPasswordAndVhostWorkOverTLS(t *testing.T) {
	t.Parallel()
	b := testbed.Source(t)
	v := b.NamedVHost(t, testbed.UniqueName("a/b %2f+c"))
	user := v.User(t, testbed.FullAccess)
	user.Password = "p@ss:/ %zz#?"
	b.API(t, http.MethodPut, testbed.Path("users", user.Name), map[string]string{"password": user.Password, "tags": ""}, nil)
	v.Declare(t, "events", testbed.Stream, nil)
	client := streamtest.Client(t, config.Broker{
		AMQPURL:    config.Secret(testbed.URL("amqps", user.Name, user.Password, b.AMQPTLSPort, v.Name)),
		StreamPort: b.StreamTLSPort, TLS: config.TLS{CACert: b.Certs.CA},
	})
	publishAll(t, client, 1, streamtest.Numbered(t, 0, 3, 10), 100)
	if status, err := client.Status(t.Context(), "events", nil); err != nil || status.Empty {
		t.Errorf("status = %+v, %v", status, err)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	b := testbed.Source(t)
	v := b.VHost(t)
	v.Declare(t, "events", testbed.Stream, nil)
	other := testbed.Target(t)
	blind := v.User(t, testbed.Permissions{Configure: ".*", Write: ".*", Read: "^$"})
	const wrongPassword = "hunter2"

	for name, c := range map[string]struct {
		url, stream string
		port        int
		want        error
	}{
		"closed port":     {v.URL(), "events", testbed.FreePort(t), broker.ErrUnavailable},
		"another service": {v.URL(), "events", b.AMQPPort, broker.ErrConnectionLost},
		"another cluster": {v.URL(), "events", other.StreamPort, stream.ErrOtherCluster},
		"wrong password":  {v.URLFor(testbed.User{Name: blind.Name, Password: wrongPassword}), "events", b.StreamPort, broker.ErrDenied},
		"no permission":   {v.URLFor(blind), "events", b.StreamPort, broker.ErrDenied},
		"no such stream":  {v.URL(), "absent", b.StreamPort, broker.ErrNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := streamtest.Client(t, config.Broker{AMQPURL: config.Secret(c.url), StreamPort: c.port}).Status(t.Context(), c.stream, nil)
			if !errors.Is(err, c.want) || strings.Contains(err.Error(), wrongPassword) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}
