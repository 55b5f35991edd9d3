package display

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8/decor"
	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/event"
)

func TestEscapingKeepsJSONHoweverItIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.StringOf(rapid.RuneFrom([]rune("a\x1b\x7f\u009b\u202e\n\\é😀"))).Draw(t, "text")
		encoded, _ := json.Marshal(want)
		var out strings.Builder
		for w := Escaping(&out); len(encoded) > 0; {
			n, _ := w.Write(encoded[:rapid.IntRange(1, len(encoded)).Draw(t, "split")])
			encoded = encoded[n:]
		}
		var got string
		if err := json.Unmarshal([]byte(out.String()), &got); err != nil || got != want {
			t.Fatalf("%q decodes to %q, %v; want %q", out.String(), got, err, want)
		}
		if strings.ContainsFunc(out.String(), unicode.IsControl) || strings.Contains(out.String(), "\u202e") {
			t.Fatalf("%q has a control character", out.String())
		}
	})
}

func TestLogLineCannotBeForged(t *testing.T) {
	var out strings.Builder
	log := slog.New(NewLogHandler(&out, slog.LevelInfo, "T")).With("queue", "a\x1b[2J")
	log.Debug("hidden")
	log.Warn("one\ntwo", "messages", 3)
	if want := `T WARN  one\u000atwo  queue="a\x1b[2J" messages=3` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestTheSummaryOfAJournalCountsItsArrivals(t *testing.T) {
	var p event.Progress
	p.Observe(event.Event{Kind: event.QueueStarted})
	p.Observe(event.Event{Kind: event.Journaled, Messages: 5})
	if got := Summary(p.Totals()); !strings.Contains(got, "1 under way") || !strings.HasSuffix(got, "; 5 messages journaled") {
		t.Errorf("during the capture: %q", got)
	}
	p.Observe(event.Event{Kind: event.QueueFinished})
	p.Observe(event.Event{Kind: event.Journaled, Messages: 2})
	if got := Summary(p.Totals()); !strings.HasPrefix(got, "7 messages journaled in ") {
		t.Errorf("after the capture: %q", got)
	}
}

func TestBarsFitTheScreenWithThousandsOfQueues(t *testing.T) {
	var p event.Progress
	for i := range 5000 {
		queue := event.Observer{OnEvent: p.Observe}.Queue("/", fmt.Sprint("\x1b", strings.Repeat("注", 30), i), "classic")
		queue.Emit(event.Event{Kind: event.QueueStarted, Messages: 100})
		queue.Emit(event.Event{Kind: event.Read, Messages: 25})
		if i >= 20 {
			queue.Emit(event.Event{Kind: event.QueueFinished})
		}
	}
	if got := Summary(p.Totals()); !strings.HasPrefix(got, "4,980 queues done, 20 under way; 125,000 messages") {
		t.Errorf("summary = %q", got)
	}
	for _, columns := range []int{10, 80, 200} {
		for _, row := range rows(&p) {
			var out strings.Builder
			if err := row.Fill(&out, decor.Statistics{AvailableWidth: columns}); err != nil {
				t.Fatal(err)
			}
			// A row that wraps or breaks would leave its old picture on the screen.
			line, ends := strings.CutSuffix(out.String(), "\n")
			if !ends || runewidth.StringWidth(line) >= columns || strings.ContainsFunc(line, unicode.IsControl) {
				t.Errorf("at %d columns: %q", columns, out.String())
			}
		}
	}
}

func TestBarShowsRateAndTimeLeft(t *testing.T) {
	queue := event.QueueProgress{Vhost: "/", Name: "orders", Done: 1010, Total: 4040, Started: time.Now().Add(-100 * time.Second)}
	if got := queueLine(queue, 79); !strings.Contains(got, "[==>--------] 1,010/4,040  10/s  5m") {
		t.Errorf("line = %q", got)
	}
}
