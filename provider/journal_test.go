package provider_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// journal starts the executor on a continuous backup, "live", that journals the queue "orders". It returns a function that kills the job.
func (s *site) journal() (kill func()) {
	source := s.source.Broker.Settings()
	source["queues"] = testbed.Settings{"vhosts": []string{s.source.Name}, "include": []string{"orders"}}
	ctx, cancel := context.WithCancel(s.t.Context())
	job, err := testbed.ExecutorCommand(ctx, s.t.TempDir(), testbed.Settings{
		"mode": "backup", "backup_id": "live", "labels": testbed.Settings{"job": "journal"},
		"source": source, "storage": testbed.Settings{"backend": "filesystem", "path": s.storage},
		"backup": testbed.Settings{"stop_at_current_depth": false, "journal": testbed.Settings{"queues": []string{"orders"}}},
	}, "backup")
	s.must(err)
	s.must(job.Start())
	kill = func() {
		cancel()
		_ = job.Wait() // It was killed.
	}
	s.t.Cleanup(kill)
	return kill
}

// covered returns the present time once the journal covers it.
func (s *site) covered() string {
	s.t.Helper()
	now := time.Now().UnixMilli() + 1
	store, err := filesystem.New(s.storage)
	s.must(err)
	backups, err := archive.New(store, config.Encryption{})
	s.must(err)
	testbed.Eventually(s.t, func() error {
		live, err := backups.Find(s.t.Context(), "live")
		if err != nil {
			return err
		}
		if summary := timeline.SummaryOf(live.Manifest); len(live.Manifest.Queues) == 0 || summary.CoveredUntil < now {
			return fmt.Errorf("the journal has only %v", summary)
		}
		return nil
	})
	return timeline.Time(now)
}

func TestRunbooksOfTheJournal(t *testing.T) {
	t.Parallel()
	live := newSite(t, terraform)
	for queue, queueType := range map[string]string{"orders": testbed.Quorum, "audit": testbed.Classic} {
		live.source.Declare(t, queue, queueType, nil)
		live.source.Bind(t, queue, "amq.fanout", "")
	}
	publish := func(first, count int) { live.source.Publish(t, "amq.fanout", "", count, testbed.Numbered(first, 0)) }
	publish(0, 50)
	live.source.Policy(t, "limit", "^audit$", map[string]any{"max-length": 1000})
	live.takeBackup()
	live.source.Policy(t, "limit", "^audit$", map[string]any{"max-length": 2000})
	kill := live.journal()
	live.covered()
	from := timeline.Time(time.Now().UnixMilli())
	publish(50, 50)
	until := live.covered()
	_, err := live.source.Channel(t).QueuePurge("orders", false)
	live.must(err)

	onTheSource := func(v variant, runbook string) *site {
		s := live.elsewhere(v)
		s.connect("TARGET", live.source)
		s.useRunbook(runbook)
		return s
	}
	queue := []string{"-var=backup_id=live", "-var=vhost=" + live.source.Name, "-var=queue=orders"}

	// The plan is saved, and applied while the journal goes on growing.
	s := onTheSource(openTofuRemote, "queue-was-purged")
	s.plan(append(queue, "-var=as_of=latest")...).fails("could change between plan and apply", "covered_until")
	s.plan(append(queue, "-var=as_of="+until, "-out=saved")...).succeeds()
	s.shows(`the journal of "live", complete for this time`, "what the queues held at "+until, "Messages: 100 to 1 queue", "its depth was")
	publish(100, 1)
	live.source.Drain(t, "orders", 1)
	live.covered()
	s.apply("saved").succeeds()
	live.source.DrainInOrder(t, "orders", 100)
	s.plan(append(queue, "-var=as_of="+until)...).plans()

	// The job has died, and its manifest stays running.
	kill()
	s = onTheSource(oldTerraform, "bad-deploy")
	s.plan(append(queue, "-var=from="+from, "-var=until="+until, "-out=saved")...).succeeds()
	s.shows(from, until, "Messages: 50 to 1 queue", "the messages go behind any that the target's queues hold")
	s.apply("saved").succeeds()
	if got := testbed.Numbers(live.source.Drain(t, "orders", 50)); got[0] != 50 || got[49] != 99 {
		t.Errorf("the window gave %v", got)
	}
	live.source.DrainInOrder(t, "audit", 101)

	// The first restore went through the default exchange, which may have left a gap.
	s = live.elsewhere(terraform)
	s.useRunbook("broker-is-lost")
	lost := []string{"-var=nightly_id=first", fmt.Sprintf(`-var=journaled=["%s/orders"]`, live.source.Name), "-var=allow_partial=true"}
	s.plan(append(lost, "-out=saved")...).succeeds()
	s.shows("as saved at 20", "the target's definitions stay as they are")
	s.apply("saved").succeeds()
	live.target.DrainInOrder(t, "audit", 50)
	if defined := fmt.Sprint(live.target.Definitions(t)); !strings.Contains(defined, "max-length:2000") || live.target.Depth(t, "orders") == 0 {
		t.Errorf("the new broker lacks the journal's orders or its policy: %s", defined)
	}
	s.plan(lost...).plans()

	live.configure(block(`data "rabbitmqbackup_manifest" "it"`, `backup_id = "live"`))
	live.apply().succeeds()
	var coverage struct {
		Queues int
		Until  string `json:"stored_until"`
	}
	live.must(json.Unmarshal(live.attributes("data.rabbitmqbackup_manifest.it")["journal"], &coverage))
	if asOf := s.text("rabbitmqbackup_restore.journal", "as_of"); coverage.Queues != 1 || coverage.Until != asOf || asOf <= until {
		t.Errorf("the manifest covers %+v, and the restore was as of %s, after %s", coverage, asOf, until)
	}
}
