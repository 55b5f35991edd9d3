package definitions_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// parse reads definitions; those that name no vhost go into "v".
func parse(t *testing.T, text string) *definitions.Document {
	t.Helper()
	doc, err := definitions.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return doc.InVhost("v")
}

func encode(t *testing.T, doc *definitions.Document) string {
	t.Helper()
	encoded, err := doc.JSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func mentions(t *testing.T, got any, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("no %s in:\n%v", want, got)
		}
	}
}

func TestWhatIsNotUnderstoodPassesThrough(t *testing.T) {
	once := encode(t, parse(t, `{"future": [{"a": 1}], "global_parameters": [{"name": "g", "value": null}],
		"queues": [{"name": "q", "novel": {"n": 123456789012345678901234567890}, "arguments": {"x-max-length": 9007199254740993}}],
		"parameters": [{"component": "operator_policy", "name": "o", "value": {"pattern": "", "definition": {"expires": 1}, "extra": 0.10}}]}`))
	mentions(t, once, `"future":[{"a":1}]`, `"novel":{"n":123456789012345678901234567890}`, "9007199254740993",
		`"component":"operator_policy"`, `"extra":0.10`)
	if twice := encode(t, parse(t, once)); twice != once {
		t.Errorf("a second pass changed\n%s to\n%s", once, twice)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `{
		"vhosts": [{"name": "é", "metadata": {"tags": ["a", "b"]}}],
		"users": [{"name": "u", "tags": ["management", "monitoring"], "limits": {}}],
		"permissions": [{"user": "u", "configure": "", "write": "", "read": ""}],
		"policies": [{"name": "p", "pattern": "", "apply-to": "queues", "priority": 0, "definition": {"expires": 1}}]
	}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"byte order mark": "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n",
		"UTF-16":          utf16,
		"other spellings": strings.NewReplacer(
			`"configure"`, `"conf"`, "apply-to", "apply_to", `"priority": 0,`, "", `"limits": {}`, `"limits": []`,
			`["management", "monitoring"]`, `"management, monitoring"`,
			`"metadata": {"tags": ["a", "b"]}`, `"tags": "a,b", "default_queue_type": "undefined"`).Replace(clean),
	} {
		if diff := cmp.Diff(encode(t, parse(t, clean)), encode(t, parse(t, text))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "are empty",
		"[]":                           "not a JSON object",
		`{"name": "app"}`:              "has no definitions",
		"{\n  \"queues\": [,]}":        "line 2, column 14",
		`{"queues": [`:                 "ends too soon",
		`{"queues": []}{"queues": []}`: "more text follows",
		`{"queues": {}}`:               `"queues" is an object. Make it a list`,
		`{"queues": ["q"]}`:            `entry 1 of "queues" is not an object`,
		"{\"queues\": [{\"name\": \"caf\xe9\"}]}":                                     "not UTF-8",
		`{"queues": [{"name": "q", "durable": "true"}]}`:                              `a string as its "durable". Make that field true or false`,
		`{"queues": [{"name": "q"}, {"name": "q", "durable": false}]}`:                `defines queue "q" again`,
		`{"users": [{"name": "", "password": "hunter2"}]}`:                            `empty "name"`,
		`{"bindings": [{"source": "x", "destination": "q", "destination_type": ""}]}`: `unknown "destination_type"`,
		`{"queues": ` + strings.Repeat("[", 1<<20):                                    "exceeded max depth",
	} {
		_, err := definitions.Parse([]byte(text))
		mentions(t, err, want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the error quotes a password: %v", err)
		}
	}
}

func TestSecretsStayOutOfViewsAndComparisons(t *testing.T) {
	const text = `{"license": "SECRET", "queues": [{"name": "q"}],
		"users": [{"name": "u", "password_hash": "SECRET", "tags": ["management"]}],
		"global_parameters": [{"name": "g", "value": "SECRET"}],
		"parameters": [{"component": "shovel", "name": "s", "value": {"src-uri": "amqp://u:SECRET@h"}},
			{"component": "of-a-plugin", "name": "p", "value": {"SECRET": 1}}]}`
	doc, other := parse(t, text), parse(t, strings.ReplaceAll(text, "SECRET", "SECRET2"))

	shown := []any{encode(t, doc.Redact()), doc.View()}
	for i, o := range doc.Objects {
		shown = append(shown, o, definitions.Compare(o, other.Objects[i]))
	}
	mentions(t, shown, `"name":"q"`, "{u [management]}", "password differs", "value differs")
	if strings.Contains(fmt.Sprint(shown), "SECRET") {
		t.Errorf("a secret shows in %s", shown)
	}
}

func TestCompareIgnoresHowAValueIsWritten(t *testing.T) {
	for _, c := range []struct{ section, ours, theirs, want string }{
		{"queues", ``, `, "durable": true, "type": "classic", "arguments": {"x-queue-type": "classic"}`, ""},
		{"queues", `, "arguments": {"n": 1000.0}`, `, "arguments": {"n": 1.0e3}`, ""},
		{"queues", `, "arguments": {"n": 9007199254740993}`, `, "arguments": {"n": 9007199254740992}`, `"n" is 9007199254740992`},
		{"queues", `, "arguments": {"n": 1}`, `, "arguments": {"n": "1"}`, `"n" is "1" on the target, not 1`},
		{"queues", `, "type": "quorum"`, ``, `type is "classic" on the target, not "quorum"`},
		{"users", `, "tags": "a b"`, `, "tags": ["b", "a"]`, ""},
		{"vhosts", ``, `, "description": "theirs", "default_queue_type": "classic"`, ""},
	} {
		object := func(fields string) definitions.Object {
			return parse(t, fmt.Sprintf(`{%q: [{"name": "n"%s}]}`, c.section, fields)).Objects[0]
		}
		got := strings.Join(definitions.Compare(object(c.ours), object(c.theirs)), "; ")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s against %s: got %q, want %q", c.ours, c.theirs, got, c.want)
		}
	}
}

func TestFlagThatRabbitMQ3LeftUndefinedHasItsDefault(t *testing.T) {
	t.Parallel()
	doc, err := definitions.Parse([]byte(`{"exchanges": [{"vhost": "v", "name": "x", "type": "direct", "durable": "undefined", "auto_delete": "undefined"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	if x := doc.Objects[0].Exchange(); !x.Durable || x.AutoDelete {
		t.Errorf("the exchange is %+v", x)
	}
}
