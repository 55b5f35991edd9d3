package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestASavedPlanIsRefusedForAnotherBroker(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 3)
		s.takeBackup()
		// Each broker would do in the other's place.
		s.source.DrainInOrder(t, "orders", 3)
		s.target = testbed.Target(t).NamedVHost(t, s.source.Name)
		source, target := testbed.Addr(s.source.Broker.AMQPPort), testbed.Addr(s.target.Broker.AMQPPort)
		applySwapped := func() run {
			before, env := s.files(), s.Env
			s.connect("SOURCE", s.target)
			s.connect("TARGET", s.source)
			applied := s.apply("saved")
			s.Env = env
			if diff := cmp.Diff(before, s.files()); diff != "" || s.source.Depth(t, "orders") > 0 {
				t.Errorf("the apply wrote to the other broker, or to storage:\n%s", diff)
			}
			return applied
		}
		configure := func(run int) {
			triggers := fmt.Sprintf("triggers = { run = %d }", run)
			s.configure(backupBlock(triggers, "delete_on_destroy = true"), restoreBlock(namedFirst, triggers, `on_nonempty_queue = "append"`))
		}

		configure(1)
		s.plan("-out=saved").succeeds().warns("will read", source)
		shown := strings.Join(strings.Fields(s.MustRun(t, "show", "-no-color", "saved")), " ")
		for _, want := range []string{`planned_broker = "` + source, `planned_broker = "` + target, `target_address = "` + target} {
			if !strings.Contains(shown, want) {
				t.Errorf("the plan does not show %s:\n%s", want, shown)
			}
		}
		applySwapped().fails(theBackup, "planned_broker", source, target).fails(theRestore, "planned_broker", source, target)

		// A replacement would begin by deleting the backup and the restore's checkpoint.
		s.apply().succeeds()
		configure(2)
		s.plan("-out=saved").plans("replace "+theBackup, "replace "+theRestore)
		applySwapped().fails("made for "+source, "source_broker is now "+target).fails("made for "+target, "target_broker is now "+source)
		s.targetHolds("orders", 3)
	}, terraform, oldTerraform, openTofu)
}

func TestANewAddressAloneRestoresNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	s.fill("orders", testbed.Classic, 3)
	resources := backupBlock(namedFirst) + restoreBlock(fromBackup, lateTriggers, `on_nonempty_queue = "append"`)
	s.configure(late(1, "a"), resources)
	s.apply().succeeds()

	s.connect("TARGET", s.source)
	s.configure(late(2, "a"), resources)
	s.apply().plans("replace " + theRestore).warns("restore does not run again")
	s.has(theRestore, fmt.Sprintf(`{"target_address": %q}`, testbed.Addr(s.target.Broker.AMQPPort)))
	s.source.DrainInOrder(t, "orders", 3)
}
