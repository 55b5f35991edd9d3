package definitions_test

import (
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func TestSecretsAreRedactedInEveryFormThatErlangPrints(t *testing.T) {
	t.Parallel()
	doc, err := definitions.Parse([]byte(`{"users": [{"name": "clerk", "password": "Grüße-4711"}],
		"parameters": [{"vhost": "v", "component": "shovel", "name": "s", "value": {"src-uri": ["amqp://u:top%53ecret@localhost"]}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, quoted := range []string{
		"Grüße-4711", "GrÃ¼ÃŸe-4711", `Gr\303\274\303\237e-4711`, `71,114,195,\n 188,195,159,101`, "u:top%53ecret@localhost", "topSecret", `\ntopsecret`,
	} {
		got := definitions.RedactText(`src-uri of clerk was <<"`+quoted+`">>`, doc.Objects)
		if strings.ReplaceAll(got, `\`, "") != `src-uri of clerk was <<"***">>` {
			t.Errorf("%s became: %s", quoted, got)
		}
	}
}
