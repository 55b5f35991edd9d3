package export

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Azure/go-amqp"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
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

func exported(t *testing.T, b *archive.Backup, options Options) ([]map[string]any, error) {
	t.Helper()
	var out bytes.Buffer
	result, err := Write(t.Context(), b, options, &out)
	var lines []map[string]any
	for line := range strings.Lines(out.String()) {
		lines = append(lines, decodeJSON(line))
	}
	at.WantEqual(t, "count", result.Messages, int64(len(lines)))
	return lines, err
}

func exportedAlone(t *testing.T, r message.Message) map[string]any {
	t.Helper()
	return at.Must(exported(t, at.WriteBackup(t, at.Plain(memory.New()), "b", archive.WriteOptions{}, []message.Message{r}), Options{}))[0]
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
		Properties: at.Properties(func(p *content.Properties) {
			p.SetOctet(content.Priority, 0)
			p.SetText(content.AppID, nil)
			p.SetTimestamp(7)
			p.SetHeaders(headers)
		})})
	at.WantEqual(t, "line", got, decodeJSON(`{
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
		at.WantEqual(t, "body and body_base64", []any{line["body"], line["body_base64"]}, want)
	}
}

func TestExportReadsStreamEntries(t *testing.T) {
	t.Parallel()
	entry := func(m amqp.Message) message.Message {
		return message.Message{Kind: message.FromStream, CapturedAt: 1, StoredAt: 2, Body: at.Must(m.MarshalBinary())}
	}
	line := exportedAlone(t, entry(amqp.Message{Data: [][]byte{[]byte("paid")}, Properties: &amqp.MessageProperties{MessageID: "m1"}}))
	id := line["properties"].(map[string]any)["message_id"]
	at.WantEqual(t, "entry", []any{line["offset"], line["stored_at"], line["body"], id, line["entry_base64"]}, []any{0.0, 2.0, "paid", "m1", nil})

	if line := exportedAlone(t, entry(amqp.Message{Data: [][]byte{nil}, Footer: amqp.Annotations{"x-sig": "s"}})); line["entry_base64"] == nil {
		t.Errorf("the footer is lost from %v", line)
	}
	at.WantEqual(t, "foreign bytes", exportedAlone(t, message.Message{Kind: message.FromStream, Body: []byte("raw")})["body"], any("raw"))
}

func TestExportFilters(t *testing.T) {
	t.Parallel()
	var opens atomic.Int64
	store := memory.New()
	d := at.Plain(at.Hooked{Store: store, Before: func(_ context.Context, request, _ string) error {
		if request == "open" {
			opens.Add(1)
		}
		return nil
	}}).NewDraft("b", archive.WriteOptions{MaxBytes: 160})
	other := at.WriteQueue(t, d, "audit", at.Messages(1))
	other.Vhost, other.Status, other.Reason = "eu", manifest.Truncated, "the broker ran short of memory"
	b := at.Must(d.Commit(t.Context(), &manifest.Manifest{Queues: []manifest.Queue{at.WriteQueue(t, d, "orders", at.Messages(20)), other}}))
	bodies := func(options Options) (numbers []string) {
		for _, line := range at.Must(exported(t, b, options)) {
			numbers = append(numbers, line["queue"].(string)[:1]+strings.TrimPrefix(line["body"].(string), "confidential order "))
		}
		return numbers
	}

	window := manifest.Window{Start: new(config.Instant(at.Epoch + 3)), End: new(config.Instant(at.Epoch + 5))}
	at.WantEqual(t, "by time", bodies(Options{Window: window}), []string{"o3", "o4", "o5"})
	at.WantEqual(t, "segments opened", opens.Load(), 2)
	at.WantEqual(t, "by queue", bodies(Options{Queues: []string{"au*"}}), []string{"a0"})
	at.WantEqual(t, "by id", bodies(Options{Messages: config.MessageFilter{MessageIDs: []string{"id-0", "id-19"}}}), []string{"o0", "o19", "a0"})
	at.WantEqual(t, "by vhost", bodies(Options{Vhosts: []string{"/"}, Messages: config.MessageFilter{MessageIDs: []string{"id-0"}}}), []string{"o0"})
	if result := at.Must(Write(t.Context(), b, Options{}, new(bytes.Buffer))); !slices.ContainsFunc(result.Warnings, func(w string) bool {
		return strings.Contains(w, other.Reason)
	}) {
		t.Errorf("warnings: %q", result.Warnings)
	}

	_, err := exported(t, b, Options{Queues: []string{"ordres"}})
	at.WantError(t, err, nil, `queue: found no queue "ordres"`, `"orders"`)

	at.FlipBit(t, store, "b/"+b.Manifest.Queues[0].Segments[1].Key, 200)
	lines, err := exported(t, b, Options{})
	at.WantError(t, err, archive.ErrDamaged, "segment-0002")
	at.WantEqual(t, "lines before the damage", len(lines), 2)
}

func TestExportOfAJournalsSnapshotPointsToItsArrivals(t *testing.T) {
	t.Parallel()
	d := at.Plain(memory.New()).NewDraft("live", archive.WriteOptions{})
	b := at.Must(d.Commit(t.Context(), &manifest.Manifest{
		Queues:  []manifest.Queue{at.WriteQueue(t, d, "mail", at.Messages(1)), at.WriteQueue(t, d, "orders", at.Messages(1))},
		Journal: &manifest.Journal{Queues: []manifest.JournaledQueue{{Vhost: "/", Name: "orders", QueueType: config.Classic}}},
	}))
	for queue, want := range map[string]bool{"orders": true, "mail": false} {
		result := at.Must(Write(t.Context(), b, Options{Queues: []string{queue}}, new(bytes.Buffer)))
		at.WantEqual(t, "the hint for "+queue, strings.Contains(strings.Join(result.Warnings, " "), "--time-field arrived_at"), want)
	}
}

func FuzzLine(f *testing.F) {
	f.Add([]byte{0x20, 0, 0, 0, 0, 8, 1, 'h', 'D', 2, 0, 0, 0, 1}, []byte{0x00, 0x53, 0x75, 0xa0, 0x01, 'x'})
	f.Fuzz(func(t *testing.T, encoded, body []byte) {
		for _, kind := range []message.Kind{message.FromQueue, message.FromStream} {
			var l line
			l.describe(&manifest.Queue{}, &message.Message{Kind: kind, Properties: encoded, Body: body})
			_, err := json.Marshal(&l)
			at.NoError(t, err)
		}
	})
}
