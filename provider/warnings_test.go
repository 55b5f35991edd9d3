package provider_test

import (
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestTerraformPrintsEachResourcesWarningOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	s.source.Declare(t, "fragile", testbed.Quorum, map[string]any{"x-delivery-limit": 1})
	s.source.Fill(t, "fragile", 1)
	s.configure(backupBlock(namedFirst, "allow_partial = true"))
	s.apply().succeeds()

	// The copies differ in nothing that a provider is told, and the alias is another process.
	s.configure(block(`provider "rabbitmqbackup"`, `alias = "other"`),
		restoreBlock(namedFirst, "allow_partial = true", "count = 2"),
		block(`resource "rabbitmqbackup_restore" "aliased"`, namedFirst, "allow_partial = true", "provider = rabbitmqbackup.other"))
	if planned := s.MustRun(t, "plan", "-no-color"); strings.Count(planned, "Warning: About this restore") != 3 || strings.Contains(planned, "more similar warning") {
		t.Errorf("the plan does not warn of each restore:\n%s", planned)
	}

	s.configure(restoreBlock(namedFirst, "allow_partial = true"))
	s.plan("-out=saved").succeeds()
	if applied := s.MustRun(t, "apply", "-no-color", "saved"); strings.Count(applied, "did not capture queue") != 1 {
		t.Errorf("the apply does not warn exactly once:\n%s", applied)
	}
}

func TestASeriesWarnsOnceANightAndAsksForANewIDAfterAPartialOne(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	s.source.Declare(t, "parked", testbed.Quorum, map[string]any{"x-delivery-limit": 4})
	night := func(id string) {
		s.source.Publish(t, "", "parked", 1, testbed.Numbered(0, 0))
		s.configure(block(`resource "rabbitmqbackup_series" "it"`, `backup_id = "`+id+`"`, "queues = { vhosts = [VHOST] }"))
	}
	night("first")
	s.apply().succeeds()

	night("second")
	if log := s.MustRun(t, "apply", "-auto-approve", "-no-color"); strings.Count(log, "Warning:") != 1 || !strings.Contains(log, "left unread") {
		t.Errorf("the night does not warn exactly once:\n%s", log)
	}

	night("third")
	s.apply().fails("is stored, but is incomplete")
	s.apply().fails("this backup_id reads no queue again")
}
