package restore_test

import (
	"encoding/json"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestDeletingAQueueThatHasNoRoomForRepeatsLetsTheJobFinish(t *testing.T) {
	t.Parallel()
	for limit, most := range map[string]string{"x-max-length": "1000", "x-max-length-bytes": "100000"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.save(stored{name: "q", count: 1000, edit: sized(100), arguments: map[string]json.RawMessage{limit: json.RawMessage(most)}})
			s.interrupt()
			// A kill leaves the queue so: it has messages that the checkpoint lacks.
			s.target.Fill(t, "q", 7)
			s.fail("7 messages", "sent again", "Delete the queue, and run the job again")
			s.deleteQueue("q")
			s.run()
			s.target.DrainInOrder(t, "q", 1000)
		})
	}
}

func TestTheRemedyForTheBackupsOwnLimitIsWhole(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "q", testbed.Classic, map[string]any{"x-max-length": 5})
	s.target.Fill(t, "q", 5)
	s.backUp(s.target)
	s.job.Restore.RestoreDefinitions, s.job.Restore.OnNonemptyQueue = true, config.NonemptyAppend
	s.fail("Delete the queue on the target and declare it with a higher x-max-length", "on_conflict: keep")

	s.deleteQueue("q")
	s.target.Declare(t, "q", testbed.Classic, map[string]any{"x-max-length": 10})
	s.job.Restore.OnConflict = config.ConflictKeep
	s.run()
	s.target.DrainInOrder(t, "q", 5)
}
