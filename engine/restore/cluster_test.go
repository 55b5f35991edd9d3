package restore_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// The cases take turns, and the last one leaves a node dead.
func TestOnACluster(t *testing.T) {
	t.Parallel()
	cluster := testbed.PrivateCluster(t, testbed.Options{})
	t.Run("streams", func(t *testing.T) { testStreamsWhereNodesLackReplicas(t, cluster) })
	t.Run("node killed", func(t *testing.T) { testResumeThroughAnotherNode(t, cluster) })
}

func testResumeThroughAnotherNode(t *testing.T, cluster *testbed.Cluster) {
	t.Helper()
	const count = 4000
	s := sceneOn(t, cluster.Nodes[0].VHost(t))
	s.save(stored{name: "classic", count: count}, stored{name: "quorum", queueType: config.Quorum, count: count, edit: via("gone", "key")})
	s.interrupt()

	doomed, survivor := cluster.Nodes[2], cluster.Nodes[1]
	s.job.Target.AMQPURL = config.Secret(doomed.AMQPURL(s.target.Name))
	s.after(200, func() { doomed.Kill() })
	s.fail("again to resume")

	// The claim of the run before is still on the dead node.
	s.unhook()
	s.job.Target = new(accessTo(&testbed.VHost{Broker: survivor.Broker, Name: s.target.Name}))
	want(t, "resumed", s.run().Checkpoint.Resumed, true)
	want(t, "leftovers", len(s.leftovers()), 0)
	s.wantAllWithRepeats("classic", count, 2000)
	s.wantAllWithRepeats("quorum", count, 2000)
}
