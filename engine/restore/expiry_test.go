package restore_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

func TestExpirationThatHasNotPassedExplainsNoShortfall(t *testing.T) {
	t.Parallel()
	const year = "31536000000"
	s := newScene(t)
	s.save(stored{name: "q", count: 4000, edit: func(i int, _ *message.Message, properties *content.Properties) {
		properties.SetText(content.Expiration, []byte(year))
		if i == 0 {
			// One that does expire accounts for itself alone.
			properties.SetText(content.Expiration, []byte("0"))
		}
	}})
	s.after(500, func() { s.purge() })
	s.fail(`queue "q"`, "where 4,000 should be")
}
