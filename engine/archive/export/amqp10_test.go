package export

import (
	"encoding/base64"
	"testing"

	"github.com/Azure/go-amqp"

	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/message"
)

func TestExportGivesAnAMQP10MessageConvertedAndWhole(t *testing.T) {
	t.Parallel()
	sections := at.Must((&amqp.Message{
		Annotations: amqp.Annotations{"x-exchange": "events", "x-routing-key": "order.new"},
		Properties:  &amqp.MessageProperties{Subject: new("only in AMQP 1.0")}, Data: [][]byte{[]byte("text")},
	}).MarshalBinary())

	line := exportedAlone(t, message.Message{Kind: message.FromAMQP10, Body: sections})

	at.WantEqual(t, "route, body, offset and sections",
		[]any{line["exchange"], line["routing_key"], line["body"], line["offset"], line["entry_base64"]},
		[]any{"events", "order.new", "text", nil, base64.StdEncoding.EncodeToString(sections)})
}
