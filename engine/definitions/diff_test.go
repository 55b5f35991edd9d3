package definitions_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func TestADiffShowsChangesAndNoSecret(t *testing.T) {
	document := func(secret, tag string, ttl int, queue string) *definitions.Document {
		return parse(t, fmt.Sprintf(`{
			"users": [{"name": "app", "password_hash": %[1]q, "tags": [%[2]q]}, {"name": "same", "password_hash": "hunter0", "tags": ""}],
			"global_parameters": [{"name": "token", "value": {%[1]q: 1}}],
			"parameters": [{"vhost": "/", "component": "shovel", "name": "out", "value": {"src-uri": "amqp://u:%[1]s@host"}}],
			"policies": [{"vhost": "/", "name": "ttl", "pattern": ".", "definition": {"message-ttl": %[3]d}}],
			"queues": [{"vhost": "/", "name": %[4]q}, {"vhost": "/", "name": "kept"}]
		}`, secret, tag, ttl, queue))
	}
	before, after := document("hunter1", "monitoring", 5, "old"), document("hunter2", "administrator", 7, "new")
	differences := definitions.Diff(before, after)
	var got []string
	for _, d := range differences {
		got = append(got, fmt.Sprint(d.Edit, " ", d.Key, " ", d.Settings))
	}
	want := []string{
		`changed user "app" [tags: "[monitoring]" -> "[administrator]" password changed]`,
		`changed global parameter "token" [value changed]`,
		`changed policy "ttl" in vhost "/" ["message-ttl": 5 -> 7]`,
		`added queue "new" in vhost "/" []`,
		`removed queue "old" in vhost "/" []`,
		`changed parameter "out" of component "shovel" in vhost "/" [value changed]`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if text, err := json.Marshal(differences); err != nil || strings.Contains(string(text), "hunter") {
		t.Errorf("the JSON is %s, with error %v", text, err)
	}
	if same := definitions.Diff(after, after); len(same) > 0 {
		t.Errorf("a document differs from itself: %v", same)
	}
}
