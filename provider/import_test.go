package provider_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"

	"terraform-provider-rabbitmqbackup/provider"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

//nolint:unparam // terraform-plugin-testing sets the signature.
func newServer() (tfprotov6.ProviderServer, error) { return provider.New().Server(), nil }

// This test is not parallel, because terraform-plugin-testing is set up through the environment.
func TestImportAcceptsTheConfigurationOnce(t *testing.T) {
	s := newSite(t, terraform)
	s.fill("orders", testbed.Classic, 3)
	s.takeBackup()
	s.source.Fill(t, "orders", 1)

	t.Setenv("TF_ACC_TERRAFORM_PATH", testbed.Terraform.Path(t))
	t.Setenv("CHECKPOINT_DISABLE", "1")
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("TF_VAR_password", testbed.Password)
	configuration := func(lines ...string) string {
		return block(`variable "password"`) +
			block(`provider "rabbitmqbackup"`, brokerSetting("source_broker", s.source),
				fmt.Sprintf(`storage = { backend = "filesystem", path = %q }`, s.storage)) +
			block(`resource "rabbitmqbackup_backup" "it"`, append(lines, fmt.Sprintf("queues = { vhosts = [%q] }", s.source.Name))...)
	}
	expect := func(action plancheck.ResourceActionType) resource.ConfigPlanChecks {
		return resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{plancheck.ExpectResourceAction(theBackup, action)}}
	}
	resource.UnitTest(t, resource.TestCase{
		ProtoV6ProviderFactories: map[string]func() (tfprotov6.ProviderServer, error){"rabbitmqbackup": newServer},
		Steps: []resource.TestStep{
			{Config: configuration(), ResourceName: theBackup, ImportState: true, ImportStateId: "first", ImportStatePersist: true},
			{Config: configuration(`backup_id = "other"`), ExpectError: regexp.MustCompile("Another backup was imported")},
			{
				Config: configuration(`triggers = { run = 1 }`), ConfigPlanChecks: expect(plancheck.ResourceActionUpdate),
				Check: resource.TestCheckResourceAttr(theBackup, "total_messages", "3"),
			},
			{
				Config: configuration(`triggers = { run = 2 }`), ConfigPlanChecks: expect(plancheck.ResourceActionDestroyBeforeCreate),
				Check: resource.TestCheckResourceAttr(theBackup, "total_messages", "4"),
			},
		},
	})
}

func TestAnImportReplaysNoRestore(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 3)
		resources := backupBlock(namedFirst, `triggers = { run = 1 }`) + restoreBlock(fromBackup)
		s.configure(resources)
		s.apply().succeeds()
		s.target.DrainInOrder(t, "orders", 3)

		s.MustRun(t, "state", "rm", theBackup)
		s.configure(resources, block("import", "to = "+theBackup, `id = "first"`))
		s.apply().plans("update " + theBackup)
		s.has(theBackup, `{"imported": false, "total_messages": 3}`)
		s.stores("first")
		s.targetHolds("orders", 0)
	}, oldTerraformRemote, openTofu)
}
