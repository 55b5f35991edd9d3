package config_test

import (
	"reflect"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func TestAnUnknownVariableIsOfferedTheNearest(t *testing.T) {
	unknown := config.UnknownVariables([]string{"HOME=/", "RABBITMQBACKUP_TARGET_TLS_CA_CERT=a", "RABBITMQBACKUP_TARGET_AMQP_URI=secret"})
	if len(unknown) != 1 || !strings.HasSuffix(unknown[0], `did you mean "RABBITMQBACKUP_TARGET_AMQP_URL"?`) {
		t.Errorf("got the unknown variables %q", unknown)
	}
}

func TestTheAMQPLoginServesForManagementUnlessAnotherIsGiven(t *testing.T) {
	for _, c := range []struct {
		broker       config.Broker
		login, fault string
	}{
		{config.Broker{AMQPURL: "amqp://app:p%40ss@host"}, "app:p@ss", ""},
		{config.Broker{AMQPURL: "amqp://app:a@host", ManagementUsername: "admin", ManagementPassword: "b"}, "admin:b", ""},
		{config.Broker{AMQPURL: "amqp://app:a@host", ManagementUsername: "admin"}, "admin:", "management_password: is missing"},
		{config.Broker{AMQPURL: "amqp://app:a@host", ManagementToken: "a.b"}, ":", ""},
		{config.Broker{AMQPURL: "amqp://:token@host"}, ":", "management_username: is missing"},
		{config.Broker{AMQPURL: "amqp://host"}, ":", "management_username: is missing"},
	} {
		c.broker.ManagementURL = "http://host"
		wantError(t, c.broker.Validate("target"), c.fault)
		if user, password := c.broker.ManagementLogin(); user+":"+password.Reveal() != c.login {
			t.Errorf("%s: got %s:%s, want %s", c.broker.AMQPURL.Reveal(), user, password.Reveal(), c.login)
		}
	}
}

func TestAnUnknownKeyIsOfferedTheNearest(t *testing.T) {
	keys := config.Keys(reflect.TypeFor[config.Restore]())
	for key, want := range map[string]string{
		"alow_partial": `did you mean "allow_partial"?`,
		"rate_limit":   `did you mean "rate_limit_messages_per_sec"?`,
		"window":       `did you mean "time_window_start" or "time_window_end"?`,
		"colour":       "remove it, or look up its name in the documentation",
	} {
		if got := config.SuggestKey(key, keys); got != want {
			t.Errorf("%s: got %s, want %s", key, got, want)
		}
	}
}
