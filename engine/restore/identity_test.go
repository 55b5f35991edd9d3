package restore_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestJobFollowsItsClusterToAnotherAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 5000})
	s.interrupt()

	s.throughProxy()
	want(t, "resumed", s.run().Checkpoint.Resumed, true)
	s.target.DrainInOrder(t, "q", 5000)

	// A login that cannot identify the cluster finds the job by either address.
	s.withoutManagement()
	want(t, "finished at the second address", s.plan().AlreadyFinished, true)
	second := s.job
	second.Target = new(*s.job.Target)
	s.job.Target.AMQPURL = config.Secret(s.target.URL())
	want(t, "finished at the first address", s.plan().AlreadyFinished, true)

	must(t, restore.Forget(t.Context(), second, s.store, s.options))
	want(t, "finished, once forgotten", s.plan().AlreadyFinished, false)
}

func TestJobBegunWithoutManagementResumesWithIt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "q", testbed.Classic, nil)
	s.save(stored{name: "q", count: 5000})
	s.withoutManagement()
	s.interrupt()
	s.job.Target = new(streamtest.Settings(s.target))
	s.run()
	s.target.DrainInOrder(t, "q", 5000)
}
