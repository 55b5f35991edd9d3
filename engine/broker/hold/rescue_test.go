package hold

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestOnlyTheCopyThatWasRefusedIsKeptForASecondAttempt(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	v.Declare(t, "q", testbed.Classic, map[string]any{"x-max-length-bytes": 100, "x-overflow": "reject-publish"})
	endpoint, err := amqp091.NewClient(config.Broker{AMQPURL: config.Secret(v.URL())})
	if err != nil {
		t.Fatal(err)
	}
	r := newRescuer(t.Context(), endpoint, v.Name, "q", Options{})
	defer r.disconnect()

	for number, size := range []int{200, 10, 10} {
		r.save(receipt{tag: uint64(number)}, &message.Message{Properties: []byte{0, 0}, Body: testbed.Body(number, size)})
	}

	if stored := r.awaitConfirms(); stored != 2 || len(r.unanswered) != 0 || len(r.refused) != 1 || r.refused[0].original.tag != 0 {
		t.Errorf("%d copies were stored, %d are unanswered, and %v were refused", stored, len(r.unanswered), r.refused)
	}
	v.WaitDepth(t, "q", 2)
}
