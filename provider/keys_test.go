package provider_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider"
)

// secret is the value of every key whose type allows it. No error may repeat it.
const secret = "hunter2"

// sample returns an expression that is valid for a setting's type.
func sample(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[config.QueueType]():
		return `"quorum"`
	case t == reflect.TypeFor[config.Instant](), t == reflect.TypeFor[config.Moment]():
		return `"2027-01-01T00:00:00Z"`
	case t.Name() == "duration", t.Name() == "Span":
		return `"1h"`
	}
	switch t.Kind() {
	case reflect.Pointer:
		return sample(t.Elem())
	case reflect.Struct, reflect.Map:
		return "{}"
	case reflect.Slice:
		return "[" + sample(t.Elem()) + "]"
	case reflect.String:
		return fmt.Sprintf("%q", secret)
	case reflect.Bool:
		return "true"
	default:
		return "1"
	}
}

// misspell drops, doubles or replaces one letter, in a way that gives no other key.
func misspell(random *rand.Rand, key string, keys []reflect.StructField) string {
	for {
		i := random.IntN(len(key))
		typo := key[:i] + []string{"", key[i:i+1] + key[i:i+1], "z"}[random.IntN(3)] + key[i+1:]
		if !slices.ContainsFunc(keys, func(f reflect.StructField) bool { return config.Key(f) == typo }) {
			return typo
		}
	}
}

// A slip is one misspelt key, in the object at a dotted path.
type slip struct{ path, typo, key string }

// writeWithSlips writes an object with each of its keys spelt both ways, at every depth.
func writeWithSlips(random *rand.Rand, object reflect.Type, path string) (text string, slips []slip) {
	var lines []string
	keys := config.Settings(object)
	for _, f := range keys {
		key, value := config.Key(f), sample(f.Type)
		typo := misspell(random, key, keys)
		lines, slips = append(lines, typo+" = "+value), append(slips, slip{path, typo, key})
		if f.Type.Kind() == reflect.Struct {
			var inner []slip
			value, inner = writeWithSlips(random, f.Type, path+"."+key)
			slips = append(slips, inner...)
		}
		lines = append(lines, key+" = "+value)
	}
	return block("", lines...), slips
}

// writeBlock returns a block with the lines and its required arguments, and how a diagnostic names it.
func writeBlock(b provider.Block, name string, lines []string) (text, header string) {
	for _, f := range b.Arguments {
		if f.Tag.Get("tf") == "required" {
			lines = append(lines, config.Key(f)+" = "+sample(f.Type))
		}
	}
	header = fmt.Sprintf("%s %q %q", b.Kind, b.Type, name)
	switch b.Kind {
	case "provider":
		// Terraform validates only a provider that is in use.
		header = fmt.Sprintf("provider %q", b.Type)
		user := block(fmt.Sprintf(`data "rabbitmqbackup_backups" "of_%s"`, name), "provider = rabbitmqbackup."+name)
		return block(header, append(lines, fmt.Sprintf("alias = %q", name))...) + user, header
	case "action":
		lines = []string{block("config", lines...)}
	}
	return block(header, lines...), header
}

// misspellArguments returns a block with each argument misspelt, and the parts of each error.
// Terraform itself refuses those, and then does not ask the provider.
func misspellArguments(random *rand.Rand, b provider.Block) (text string, errors [][]string) {
	var lines, typos []string
	for _, f := range b.Arguments {
		typo := misspell(random, config.Key(f), b.Arguments)
		lines, typos = append(lines, typo+" = null"), append(typos, typo)
	}
	text, header := writeBlock(b, "arguments", lines)
	for _, typo := range typos {
		errors = append(errors, []string{"in " + header, fmt.Sprintf("%q is not expected", typo)})
	}
	return text, errors
}

// misspellKeys does the same for the keys of the block's objects.
func misspellKeys(random *rand.Rand, b provider.Block) (text string, errors [][]string) {
	var lines []string
	var slips []slip
	for _, f := range b.Arguments {
		if f.Type.Kind() == reflect.Struct {
			object, inner := writeWithSlips(random, f.Type, config.Key(f))
			lines, slips = append(lines, config.Key(f)+" ="+object), append(slips, inner...)
		}
	}
	text, header := writeBlock(b, "objects", lines)
	for _, slip := range slips {
		errors = append(errors, []string{"in " + header, fmt.Sprintf("%s: has the unknown key %q; did you mean %q?", slip.path, slip.typo, slip.key)})
	}
	return text, errors
}

func TestEveryMisspeltKeyIsAnError(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		random := rand.New(rand.NewPCG(1, 1))
		var configuration []string
		var errors [][]string
		var inObjects int
		for _, b := range provider.Blocks(t.Context()) {
			if b.Kind == "action" && v != terraform {
				continue
			}
			arguments, ofArguments := misspellArguments(random, b)
			objects, ofKeys := misspellKeys(random, b)
			configuration, errors = append(configuration, arguments, objects), slices.Concat(errors, ofArguments, ofKeys)
			inObjects += len(ofKeys)
		}

		s := newBareSite(t, v, t.TempDir())
		s.configure(configuration...)
		validated := s.run("validate", "-json")
		for _, parts := range errors {
			validated.fails(parts...)
		}
		if got := strings.Count(validated.String(), "unknown key"); got != inObjects || got == 0 {
			t.Errorf("%d keys are refused, but %d are misspelt:\n%v", got, inObjects, validated)
		}
		for _, d := range validated.diagnostics {
			if strings.HasPrefix(d.Snippet.Context, "provider") {
				checkNoSecret(t, secret, map[string]string{"diagnostic": d.String()})
			}
		}
		t.Logf("%d misspelt keys, %d of them in objects", len(errors), inObjects)
	}, terraform, oldTerraform, openTofu)
}

func TestAMisspeltKeyIsAnErrorWhenItBecomesKnown(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newBareSite(t, v, t.TempDir())
		// Not even the types of these are known before the apply.
		later := func(object string) string { return fmt.Sprintf("jsondecode(terraform_data.later.output).%s", object) }
		s.configure(
			block(`resource "terraform_data" "later"`, `input = jsonencode({
				queues = { vhosts = ["/"], inclde = ["a"] }, timeouts = { raed = "1m" }, encryption = { recipient = ["age1"] } })`),
			block(`provider "rabbitmqbackup"`, `alias = "late"`, "encryption = "+later("encryption")),
			block(`resource "rabbitmqbackup_backup" "it"`, "provider = rabbitmqbackup.late"),
			restoreBlock(namedFirst, "queues = "+later("queues")),
			block(`data "rabbitmqbackup_backups" "it"`, "timeouts = "+later("timeouts")))
		s.apply().warns("postponed", "queues").fails(`"inclde"`, `"include"`).fails(`"raed"`, `"read"`).fails(`"recipient"`, `"recipients"`)
		s.stores()
	}, terraform, oldTerraform, openTofu)
}

func TestTheTypesInAnObjectAreChecked(t *testing.T) {
	t.Parallel()
	s := newBareSite(t, openTofu, t.TempDir())
	s.configure(
		block(`variable "secret"`, "sensitive = true", fmt.Sprintf("default = %q", secret)),
		block(`provider "rabbitmqbackup"`, `alias = "other"`, "executor = {}", "storage = [1]",
			`source_broker = { amqp_url = ["amqp://me:`+secret+`@host"], stream_port = "`+secret+`", tls = { enabled = "`+secret+`" } }`),
		block(`data "rabbitmqbackup_backups" "it"`, "provider = rabbitmqbackup.other"),
		restoreBlock(namedFirst, `queues = { include = "a", exclude = [["a"]], vhosts = [null], min_messages = 1.5, other = null }`, "timeouts = var.secret"))
	refused := s.run("validate", "-json").
		fails(`executor: lacks the key "path"`).
		fails("storage: must be an object").
		fails("source_broker.amqp_url: must be a string").
		fails("source_broker.stream_port: must be a whole number").
		fails("source_broker.tls.enabled: must be true or false").
		fails("queues.include: must be a list of strings", "at queues =").
		fails("queues.exclude: must be a list of strings").
		fails("queues.vhosts: has a null element").
		fails("queues.min_messages: must be a whole number").
		fails(`unknown key "other"; remove it`)
	checkNoSecret(t, secret, map[string]string{"output": refused.output})
}

func TestTheSchemaDocumentsEveryKey(t *testing.T) {
	t.Parallel()
	served, err := provider.New().Server().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil || len(served.Diagnostics) > 0 {
		t.Fatal(err, served.Diagnostics)
	}
	for _, b := range provider.Blocks(t.Context()) {
		schema := served.Provider
		switch b.Kind {
		case "resource":
			schema = served.ResourceSchemas[b.Type]
		case "data":
			schema = served.DataSourceSchemas[b.Type]
		case "action":
			schema = served.ActionSchemas[b.Type].Schema
		}
		checkReferencePage(t, b, schema.Block)
		for _, f := range b.Arguments {
			i := slices.IndexFunc(schema.Block.Attributes, func(a *tfprotov6.SchemaAttribute) bool { return a.Name == config.Key(f) })
			checkKeysDocumented(t, schema.Block.Attributes[i].Description, b.Defaults.FieldByIndex(f.Index), "  ")
		}
	}
}

// checkReferencePage checks for all that the generator makes a block's page from.
func checkReferencePage(t *testing.T, b provider.Block, schema *tfprotov6.SchemaBlock) {
	t.Helper()
	example := map[string]string{
		"provider": "provider/provider.tf", "resource": "resources/" + b.Type + "/resource.tf",
		"data": "data-sources/" + b.Type + "/data-source.tf", "action": "actions/" + b.Type + "/action.tf",
	}[b.Kind]
	if _, err := os.Stat(filepath.Join(examples, example)); err != nil || schema.Description == "" {
		t.Errorf("%s %s has the description %q, and for an example: %v", b.Kind, b.Type, schema.Description, err)
	}
	checkAttributesDescribed(t, b.Kind+" "+b.Type, schema.Attributes)
}

func checkAttributesDescribed(t *testing.T, path string, attributes []*tfprotov6.SchemaAttribute) {
	t.Helper()
	for _, a := range attributes {
		if a.Description == "" {
			t.Errorf("%s.%s has no description", path, a.Name)
		}
		if a.NestedType != nil {
			checkAttributesDescribed(t, path+"."+a.Name, a.NestedType.Attributes)
		}
	}
}

func checkKeysDocumented(t *testing.T, description string, object reflect.Value, indent string) {
	t.Helper()
	if object.Kind() != reflect.Struct {
		return
	}
	for _, f := range config.Settings(object.Type()) {
		value, doc := object.FieldByIndex(f.Index), f.Tag.Get("doc")
		if !value.IsZero() && value.Kind() != reflect.Struct {
			doc += fmt.Sprintf(" Defaults to `%v`.", value)
		}
		line := fmt.Sprintf("(?m)^%s- `%s` \\((String|Number|Boolean|Object|(List|Map) of String)[^)]*\\) %s", indent, config.Key(f), regexp.QuoteMeta(doc))
		if !regexp.MustCompile(line).MatchString(description) {
			t.Errorf("no line like %s in:\n%s", line, description)
		}
		checkKeysDocumented(t, description, value, indent+"  ")
	}
}
