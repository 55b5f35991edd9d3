package config_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func TestTokenIsTakenAsItWasPasted(t *testing.T) {
	withToken := func(token string) config.Broker {
		return config.Broker{AMQPURL: "amqp://a:b@host", ManagementURL: "https://host", ManagementToken: config.Secret(token)}
	}
	for _, pasted := range []string{"a.b-c_d", "a.b-c_d\r\n", "Bearer a.b-c_d", " bearer  a.b-c_d\n"} {
		wantError(t, withToken(pasted).Validate("source"), "")
		if got := withToken(pasted).BearerToken().Reveal(); got != "a.b-c_d" {
			t.Errorf("%q gave the token %q", pasted, got)
		}
	}
	for _, pasted := range []string{"Bearer ", "\n", `"a.b"`, `{"access_token":"a.b"}`, "a.\nb", "Authorization: Bearer a.b"} {
		wantError(t, withToken(pasted).Validate("source"), "source.management_token: is not a bearer token")
	}
	wantError(t, jobWith(t, config.ModeBackup, setting("source.management_token", `"a.b"`)).Validate(), "cannot be combined with a user and password")
}

func TestCertificateIsTheLoginOnlyWithoutAPassword(t *testing.T) {
	pair := config.TLS{ClientCert: "a.pem", ClientKey: "b.pem"}
	for _, c := range []struct {
		url           config.Secret
		tls           config.TLS
		byCertificate bool
		fault         string
	}{
		{"amqps://host", pair, true, ""},
		{"amqps://app@host", pair, true, ""},
		{"amqps://host?auth_mechanism=EXTERNAL&certfile=a.pem&keyfile=b.pem", config.TLS{}, true, ""},
		{"amqps://app:secret@host", pair, false, ""},
		{"amqps://host?auth_mechanism=plain", pair, false, ""},
		{"amqps://host", config.TLS{}, false, ""},
		{"amqp://host", pair, false, ""},
		{"amqps://app:secret@host?auth_mechanism=external", pair, true, "has a password"},
		{"amqps://host?auth_mechanism=external", config.TLS{}, true, "set tls.client_cert"},
		{"amqp://host?auth_mechanism=external", pair, true, "Use amqps://"},
	} {
		b := config.Broker{AMQPURL: c.url, TLS: c.tls}
		wantError(t, b.Validate("source"), c.fault)
		if got := b.LogsInByCertificate(); got != c.byCertificate {
			t.Errorf("%s with %+v: by certificate is %t", c.url.Reveal(), c.tls, got)
		}
	}
}
