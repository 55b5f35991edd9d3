package restore_test

import (
	"bytes"
	"context"
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func (s *scene) stream(name string) streamtest.Stream {
	return streamtest.Stream{VHost: s.target, Name: name}
}

func filledStream(t *testing.T, v *testbed.VHost, count int, args map[string]any) streamtest.Stream {
	t.Helper()
	s := streamtest.New(t, v, "events", args)
	v.Fill(t, s.Name, count)
	return s
}

func bytesOf(entries []streamtest.Entry) [][]byte {
	all := make([][]byte, len(entries))
	for i, entry := range entries {
		all[i] = entry.Bytes
	}
	return all
}

func TestStreamEntriesComeBackByteForByte(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil), sceneOn(t, b.VHost(t))
		source.AppendOddities(t)
		// AMQP lets in more than a stream frame holds, but 4.3 holds a client to its stream.frame_max.
		size := 3 << 20
		if b.AtLeast(4, 3) {
			size = 1<<20 - 1<<10
		}
		source.VHost.Publish(t, "", source.Name, 2, testbed.Numbered(0, size))
		source.VHost.Declare(t, "queue", testbed.Classic, nil)
		source.VHost.Fill(t, "queue", 5)
		streamtest.New(t, source.VHost, "unused", nil)
		s.take(s.backupJob(source.VHost))
		s.job.Target.AMQPURL, s.job.Target.StreamPort = config.Secret(b.AMQPTLSURL(s.target.Name)), b.StreamTLSPort
		s.job.Target.TLS.CACert, s.job.Restore.Verify = b.Certs.CA, config.VerifyContent

		report := s.run()
		s.stream("events").MustHold(t, bytesOf(source.Read(t)))
		s.stream("unused").MustHold(t, nil)
		s.target.DrainInOrder(t, "queue", 5)
		events := report.Queues[0]
		want(t, "delivery", events.Delivery, restorereport.Delivery{StreamProtocol: 32})
		want(t, "verified", events.Verified, config.VerifyContent)
		want(t, "found", *events.Found, 32)
		want(t, "warnings", strings.Join(report.Warnings, "\n"), "")
	})
}

func TestSuperStreamComesBackWithItsPartitions(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	env := streamtest.Environment(t, source)
	must(t, env.DeclareSuperStream("orders", official.NewBindingsOptions([]string{"west", "east", "north"})))
	partitions, err := env.QueryPartitions("orders")
	must(t, err)
	must(t, env.Close())
	source.Publish(t, "orders", "east", 4, testbed.Numbered(0, 0))
	source.Publish(t, "orders", "north", 2, testbed.Numbered(4, 0))
	s.backUp(source)
	s.run()

	env = streamtest.Environment(t, s.target)
	defer func() { must(t, env.Close()) }()
	restored, err := env.QueryPartitions("orders")
	must(t, err)
	wantSame(t, "partitions", restored, partitions)
	for _, partition := range partitions {
		s.stream(partition).MustHold(t, bytesOf(streamtest.Stream{VHost: source, Name: partition}.Read(t)))
	}
}

func TestFilterValuesOfAMQPPublishersStillFilter(t *testing.T) {
	t.Parallel()
	source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil), newScene(t)
	source.VHost.Publish(t, "", source.Name, 3, func(i int) amqp.Publishing {
		return amqp.Publishing{Body: testbed.Body(i, 0), Headers: []amqp.Table{nil, {"x-stream-filter-value": "emea"}, nil}[i]}
	})
	s.take(s.backupJob(source.VHost))
	want(t, "backup's warnings", strings.Join(s.manifest.Warnings, "\n"), "")
	s.run()
	s.stream("events").MustHold(t, bytesOf(source.Read(t)))

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	filter := amqp.Table{"x-stream-offset": "first", "x-stream-filter": "emea"}
	must(t, testbed.Consume(ctx, s.target.Channel(t), "events", 1, filter, func(amqp.Delivery) {}))
}

func TestAStreamPortThatFailsConvertsNothing(t *testing.T) {
	t.Parallel()
	source := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil)
	source.Append(t, []byte("not AMQP"))
	for words, port := range map[string]int{"out of reach": testbed.FreePort(t), "another cluster's": source.VHost.Broker.StreamPort} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.take(s.backupJob(source.VHost))
			s.job.Target.StreamPort = port
			s.fail("target.stream_port", words, "stream_enabled: false")
		})
	}
}

func TestEntriesAreConvertedWhereTheyMustBe(t *testing.T) {
	t.Parallel()
	source := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil)
	source.Append(t, streamtest.Encode(t, &amqp10.Message{
		Properties: &amqp10.MessageProperties{MessageID: amqp10.UUID{1}, Subject: new("lost")}, Data: [][]byte{[]byte("first")},
	}), []byte("not AMQP"))

	for name, c := range map[string]struct {
		arrange func(s *scene)
		reason  string
	}{
		"when told to": {func(s *scene) {
			s.job.Target.StreamPort, s.job.Restore.StreamEnabled = testbed.FreePort(s.t), new(false)
		}, "stream_enabled is false"},
		"into a queue": {func(s *scene) {
			s.target.Declare(s.t, "events", testbed.Quorum, nil)
			s.job.Restore.CreateMissingQueues = false
		}, "not a stream"},
		"into a queue that only AMQP shows": {func(s *scene) {
			s.target.Declare(s.t, "events", testbed.Classic, nil)
			s.withoutManagement()
		}, "not a stream"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.take(s.backupJob(source.VHost))
			c.arrange(s)
			wantWords(t, textOf(t, s.plan()), "converted to AMQP 0-9-1", c.reason, "subject", "consumers' offsets")
			want(t, "converted", s.run().Queues[0].Delivery.Converted, 2)

			var got []amqp.Delivery
			if c.reason == "not a stream" {
				got = s.target.Drain(t, "events", 2)
			} else {
				got = s.target.ReadStream(t, "events", 2)
			}
			want(t, "id", got[0].MessageId, "urn:uuid:01000000-0000-0000-0000-000000000000")
			want(t, "bodies", string(bytes.Join([][]byte{got[0].Body, got[1].Body}, []byte(", "))), "first, not AMQP")
		})
	}
}

func TestStreamReachesAVhostThatTheRestoreCreates(t *testing.T) {
	t.Parallel()
	source := filledStream(t, testbed.Source(t).VHost(t), 10, nil)
	s := sceneOn(t, testbed.Target(t).ExpectVHost(t, testbed.UniqueName("new")))
	s.backUp(source.VHost)
	want(t, "sent as they are", s.run().Queues[0].Delivery.StreamProtocol, 10)
	s.stream("events").MustHold(t, bytesOf(source.Read(t)))
}

func TestPlanRefusesAStreamThatTheUserCannotWrite(t *testing.T) {
	t.Parallel()
	source, s := filledStream(t, testbed.Source(t).VHost(t), 3, nil), newScene(t)
	s.take(s.backupJob(source.VHost))
	target := streamtest.New(t, s.target, "events", nil)
	s.connectAs(s.target.User(t, testbed.Permissions{Configure: ".*", Write: "^$", Read: ".*"}))
	s.fail("lacks read or write permission")
	s.withoutManagement()
	s.fail("lacks read or write permission")
	target.MustHold(t, nil)
}
