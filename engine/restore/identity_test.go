package restore_test

import (
	"path/filepath"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestJobFollowsItsClusterToAnotherAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 5000})
	s.interrupt()

	s.job.Target.AMQPURL = config.Secret(s.target.URLVia(proxy.New(t, s.target.Broker.AMQPPort).Port()))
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
	s.job.Target = new(accessTo(s.target))
	s.run()
	s.target.DrainInOrder(t, "q", 5000)
}

// Importing another cluster's export copies its id.
func testClonedCluster(t *testing.T, node *testbed.Node) {
	t.Helper()
	s := newScene(t)
	s.job.Restore.CheckpointState = filepath.Join(t.TempDir(), "restore.db")
	s.save(stored{name: "q", count: 10})
	s.run()

	var id map[string]any
	path := testbed.Path("global-parameters", "internal_cluster_id")
	s.target.Broker.API(t, "GET", path, nil, &id)
	node.API(t, "PUT", path, id, nil)
	clone := node.NamedVHost(t, s.target.Name)
	clone.Declare(t, "q", testbed.Classic, nil)
	s.job.Target = new(accessTo(clone))
	s.run()
	clone.DrainInOrder(t, "q", 10)
}
