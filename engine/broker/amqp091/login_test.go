package amqp091_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// A restore grants its login access to new vhosts, so it must not guess who that is.
func TestCertificateLoginIsNotTakenForGuest(t *testing.T) {
	t.Parallel()
	endpoint, err := amqp091.NewClient(config.Broker{AMQPURL: "amqps://127.0.0.1?auth_mechanism=external"})
	if err != nil {
		t.Fatal(err)
	}
	if endpoint.Username != "" {
		t.Errorf("the login is %q, want none", endpoint.Username)
	}
}
