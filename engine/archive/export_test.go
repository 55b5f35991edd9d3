package archive

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Azure/go-amqp"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func decodeJSON(text string) (value map[string]any) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

func exported(t *testing.T, b *Backup, options ExportOptions) ([]map[string]any, error) {
	t.Helper()
	var out bytes.Buffer
	result, err := b.Export(t.Context(), options, &out)
	var lines []map[string]any
	for line := range strings.Lines(out.String()) {
		lines = append(lines, decodeJSON(line))
	}
	wantEqual(t, "count", result.Messages, int64(len(lines)))
	return lines, err
}

func exportedAlone(t *testing.T, r message.Message) map[string]any {
	t.Helper()
	return must(exported(t, writeBackup(t, plainArchive(memory.New()), "b", WriteOptions{}, []message.Message{r}), ExportOptions{}))[0]
}

func TestExportKeepsPresenceAndTypes(t *testing.T) {
	t.Parallel()
	value := func(kind content.Kind, data ...byte) content.Value { return content.Value{Kind: kind, Data: data} }
	headers := content.Table{}.
		With("void", value(content.Void)).
		With("empty", value(content.String)).
		With("latin1", value(content.String, 0xe9)).
		With("bytes", value(content.Bytes, 'a')).
		With("signed", value(content.Int8, 0xff)).
		With("unsigned", value(content.Uint8, 0xff)).
		With("price", value(content.Decimal, 2, 0, 0, 0x07, 0xcf)).
		With("nan", value(content.Float32, 0x7f, 0xc0, 0, 0)).
		With("\xff", value(content.Time, 0, 0, 0, 0, 0, 0, 0, 9)).
		With("nested", value(content.Nested, content.Table{}.With("list", value(content.Array, value(content.Bool, 1).Append(nil)...))...))
	got := exportedAlone(t, message.Message{Kind: message.FromQueue, CapturedAt: 5, RoutingKey: []byte("k"), Body: []byte("<héllo>\n"),
		Properties: properties(func(p *content.Properties) {
			p.SetOctet(content.Priority, 0)
			p.SetText(content.AppID, nil)
			p.SetTimestamp(7)
			p.SetHeaders(headers)
		})})
	wantEqual(t, "line", got, decodeJSON(`{
		"vhost": "/", "queue": "orders", "backed_up_at": 5, "exchange": "", "routing_key": "k", "body": "<héllo>\n",
		"properties": {"priority": 0, "app_id": "", "timestamp": 7, "headers": {
			"void": {"type": "void", "value": null},
			"empty": {"type": "string", "value": ""},
			"latin1": {"type": "string", "value": {"base64": "6Q=="}},
			"bytes": {"type": "bytes", "value": {"base64": "YQ=="}},
			"signed": {"type": "int8", "value": -1},
			"unsigned": {"type": "uint8", "value": 255},
			"price": {"type": "decimal", "value": "19.99"},
			"nan": {"type": "float32", "value": "NaN"},
			"\"\\xff\"": {"type": "timestamp", "value": 9},
			"nested": {"type": "table", "value": {"list": {"type": "array", "value": [{"type": "bool", "value": true}]}}}
		}}}`))
}

func TestExportGivesOnlyHarmlessTextAsText(t *testing.T) {
	t.Parallel()
	for body, want := range map[string][]any{
		"": {"", nil}, "£\t": {"£\t", nil},
		"\xff": {nil, "/w=="}, "\x00": {nil, "AA=="}, "\x1b[2J": {nil, "G1sySg=="}, "\u009b": {nil, "wps="},
	} {
		line := exportedAlone(t, message.Message{Kind: message.FromQueue, Properties: []byte{0, 0}, Body: []byte(body)})
		wantEqual(t, "body and body_base64", []any{line["body"], line["body_base64"]}, want)
	}
}

func TestExportReadsStreamEntries(t *testing.T) {
	t.Parallel()
	entry := func(m amqp.Message) message.Message {
		return message.Message{Kind: message.FromStream, CapturedAt: 1, StoredAt: 2, Body: must(m.MarshalBinary())}
	}
	line := exportedAlone(t, entry(amqp.Message{Data: [][]byte{[]byte("paid")}, Properties: &amqp.MessageProperties{MessageID: "m1"}}))
	id := line["properties"].(map[string]any)["message_id"]
	wantEqual(t, "entry", []any{line["offset"], line["stored_at"], line["body"], id, line["entry_base64"]}, []any{0.0, 2.0, "paid", "m1", nil})

	if line := exportedAlone(t, entry(amqp.Message{Data: [][]byte{nil}, Footer: amqp.Annotations{"x-sig": "s"}})); line["entry_base64"] == nil {
		t.Errorf("the footer is lost from %v", line)
	}
	wantEqual(t, "foreign bytes", exportedAlone(t, message.Message{Kind: message.FromStream, Body: []byte("raw")})["body"], any("raw"))
}

func TestExportFilters(t *testing.T) {
	t.Parallel()
	var opens atomic.Int64
	store := memory.New()
	d := plainArchive(hooked{Store: store, before: func(_ context.Context, request, _ string) error {
		if request == "open" {
			opens.Add(1)
		}
		return nil
	}}).NewDraft("b", WriteOptions{MaxBytes: 160})
	other := writeQueue(t, d, "audit", messages(1))
	other.Vhost, other.Status, other.Reason = "eu", Truncated, "the broker ran short of memory"
	b := must(d.Commit(t.Context(), &Manifest{Queues: []Queue{writeQueue(t, d, "orders", messages(20)), other}}))
	bodies := func(options ExportOptions) (numbers []string) {
		for _, line := range must(exported(t, b, options)) {
			numbers = append(numbers, line["queue"].(string)[:1]+strings.TrimPrefix(line["body"].(string), "confidential order "))
		}
		return numbers
	}

	window := Window{Start: new(config.Instant(epoch + 3)), End: new(config.Instant(epoch + 5))}
	wantEqual(t, "by time", bodies(ExportOptions{Window: window}), []string{"o3", "o4", "o5"})
	wantEqual(t, "segments opened", opens.Load(), 2)
	wantEqual(t, "by queue", bodies(ExportOptions{Queues: []string{"au*"}}), []string{"a0"})
	wantEqual(t, "by id", bodies(ExportOptions{MessageIDs: []string{"id-0", "id-19"}}), []string{"o0", "o19", "a0"})
	wantEqual(t, "by vhost", bodies(ExportOptions{Vhosts: []string{"/"}, MessageIDs: []string{"id-0"}}), []string{"o0"})
	if result := must(b.Export(t.Context(), ExportOptions{}, new(bytes.Buffer))); !slices.ContainsFunc(result.Warnings, func(w string) bool {
		return strings.Contains(w, other.Reason)
	}) {
		t.Errorf("warnings: %q", result.Warnings)
	}

	_, err := exported(t, b, ExportOptions{Queues: []string{"ordres"}})
	wantError(t, err, nil, `queue: found no queue "ordres"`, `"orders"`)

	flipBit(t, store, "b/"+b.Manifest.Queues[0].Segments[1].Key, 200)
	lines, err := exported(t, b, ExportOptions{})
	wantError(t, err, ErrDamaged, "segment-0002")
	wantEqual(t, "lines before the damage", len(lines), 2)
}
