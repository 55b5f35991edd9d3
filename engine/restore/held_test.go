package restore_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestUnacknowledgedMessagesMakeAQueueNonempty(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		s := sceneOn(t, b.VHost(t))
		for _, kind := range []string{testbed.Classic, testbed.Quorum} {
			s.target.Declare(t, kind, kind, nil)
			s.target.Fill(t, kind, 15)
			s.target.Hold(t, kind, 15)
		}
		s.target.Declare(t, "polled", testbed.Classic, nil)
		s.target.Fill(t, "polled", 1)
		_, _, err := s.target.Channel(t).Get("polled", false)
		must(t, err)
		s.save(stored{name: "classic", count: 5}, stored{name: "quorum", queueType: config.Quorum, count: 5}, stored{name: "polled", count: 5})

		report := s.fail("15 messages", "1 message", "unacknowledged", "Stop the consumers", "on_nonempty_queue: append")
		want(t, "problems", len(report.Plan.Problems), 3)
		want(t, "ready", s.target.Depth(t, "classic")+s.target.Depth(t, "quorum")+s.target.Depth(t, "polled"), 0)

		s.job.Restore.OnNonemptyQueue = config.NonemptyAppend
		s.run()
		s.target.WaitDepth(t, "quorum", 5)
	})
}

func TestIdleConsumersAreAllowedWhereTheyAreShownToHoldNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for _, kind := range []string{testbed.Classic, testbed.Quorum} {
		s.target.Declare(t, kind, kind, nil)
		s.target.Hold(t, kind, 0)
	}
	s.save(stored{name: "classic", count: 5}, stored{name: "quorum", queueType: config.Quorum, count: 5})
	managed := *s.job.Target
	s.withoutManagement()
	want(t, "problems", len(s.fail("may not be empty", "Stop the consumers").Plan.Problems), 2)
	s.job.Target = &managed
	want(t, "restored", s.run().RestoredMessages, 10)
}
