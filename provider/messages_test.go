package provider_test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestOneCustomersMessagesAreRestored(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	s.source.Declare(t, "orders", testbed.Classic, nil)
	s.source.Publish(t, "", "orders", 6, func(i int) amqp.Publishing {
		return amqp.Publishing{Body: testbed.Body(i, 0), MessageId: fmt.Sprint("m", i), Headers: amqp.Table{"customer": int32(i % 3)}}
	})
	const preview = `data.rabbitmqbackup_restore_plan.it`
	configure := func(filter string) {
		s.configure(backupBlock(namedFirst), restoreBlock(fromBackup, "messages = "+filter),
			block(`data "rabbitmqbackup_restore_plan" "it"`, fromBackup, `messages = { message_ids = ["m0", "m1", "m5"], routing_keys = ["ord*"] }`),
			block(`output "previewed"`, "value = "+preview+".plan.total_messages"))
	}
	configure(`{ headers = { customer = 1 } }`)
	s.apply().succeeds()
	s.outputs("previewed", "3")
	if got := testbed.Numbers(s.target.Drain(t, "orders", 2)); !slices.Equal(got, []int{1, 4}) {
		t.Errorf("restored the messages %v, want 1 and 4", got)
	}

	configure(`{ headers = { customer = 2 } }`)
	s.plan().plans("replace " + theRestore)
	configure(`{ headers = { customer = 3 } }`)
	s.plan().fails("matches 0 of 6 messages", "at messages =")
	configure(`{ message_ids = [] }`)
	s.plan().fails("would select every message", "at messages =")
}
