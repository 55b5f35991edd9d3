package backup_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// eachRecord reads a queue back from storage, and checks that the stored manifest counts it truly.
func (f *fixture) eachRecord(t *testing.T, m *manifest.Manifest, queue string, visit func(*message.Message)) {
	t.Helper()
	opened := f.open(t, m.BackupID)
	entry := entryOf(t, opened.Manifest, queue)
	var count int64
	for _, segment := range entry.Segments {
		reader, err := opened.OpenSegment(t.Context(), segment, "")
		must(t, err)
		for record, err := reader.Next(); !errors.Is(err, io.EOF); record, err = reader.Next() {
			must(t, err)
			visit(record)
			count++
		}
		must(t, reader.Close())
	}
	if count != entry.MessageCount {
		t.Errorf("the manifest counts %d messages of %q, and its segments hold %d", entry.MessageCount, queue, count)
	}
}

// stored returns the numbers in the bodies that a backup holds of a queue.
func (f *fixture) stored(t *testing.T, m *manifest.Manifest, queue string) (numbers []int) {
	t.Helper()
	f.eachRecord(t, m, queue, func(record *message.Message) { numbers = append(numbers, testbed.Number(record.Body)) })
	return numbers
}

// wantCaptured checks that the backup has messages 0 to count-1 of the queue, in order.
func (f *fixture) wantCaptured(t *testing.T, m *manifest.Manifest, queue string, count int) {
	t.Helper()
	if entry := entryOf(t, m, queue); entry.Status != manifest.Captured {
		t.Fatalf("%q is %s: %s", queue, entry.Status, entry.Reason)
	}
	wantSequence(t, "the backup of "+queue, f.stored(t, m, queue), sequence(count))
}

func (f *fixture) wantNoManifest(t *testing.T) {
	t.Helper()
	_, err := catalog.Open(t.Context(), f.archive(t), archive.Ref{ID: f.job.BackupID})
	if !errors.Is(err, archive.ErrNotFound) && !errors.Is(err, archive.ErrUnfinished) {
		t.Fatalf("opening the failed backup gave %v, want no manifest", err)
	}
}

// wantUnread checks that the queue makes the backup partial, for a reason with all the words.
func wantUnread(t *testing.T, m *manifest.Manifest, queue string, words ...string) {
	t.Helper()
	entry := entryOf(t, m, queue)
	if m.Status != manifest.Partial || entry.Status != manifest.Unread || entry.MessageCount != 0 {
		t.Fatalf("the backup is %s and %q is %s with %d messages, want it unread", m.Status, queue, entry.Status, entry.MessageCount)
	}
	wantWords(t, entry.Reason, words...)
}

// wantShort checks that the queue makes the backup partial, for that reason.
func wantShort(t *testing.T, m *manifest.Manifest, queue string, code reason.Code) {
	t.Helper()
	if entry := entryOf(t, m, queue); m.Status != manifest.Partial || !entry.Status.FallsShort() || entry.ReasonCode != code {
		t.Fatalf("the backup is %s and %q is %s for %q (%s), want it short for %q", m.Status, queue, entry.Status, entry.ReasonCode, entry.Reason, code)
	}
}

// wantEffect checks that the queue's entry and the warnings tell of the effect.
func wantEffect(t *testing.T, m *manifest.Manifest, queue string, code reason.Code) {
	t.Helper()
	effects := entryOf(t, m, queue).Effects
	i := slices.IndexFunc(effects, func(effect reason.Reason) bool { return effect.Code == code })
	if i < 0 {
		t.Fatalf("the read of %q had the effects %+v, want %q", queue, effects, code)
	}
	wantWords(t, strings.Join(m.Effects(), "\n"), effects[i].Text)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from: %s", word, text)
		}
	}
}

func wantSequence(t *testing.T, what string, got, want []int) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s has message %d at position %d, want %d", what, got[i], i, want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s has %d messages, want %d", what, len(got), len(want))
	}
}

// wantAllOf checks that the queue still has messages 0 to count-1, in any order.
func (f *fixture) wantAllOf(t *testing.T, queue string, count int) {
	t.Helper()
	wantSequence(t, "the source, sorted,", slices.Sorted(slices.Values(testbed.Numbers(f.Drain(t, queue, count)))), sequence(count))
}

func entryOf(t *testing.T, m *manifest.Manifest, queue string) manifest.Queue {
	t.Helper()
	i := slices.IndexFunc(m.Queues, func(q manifest.Queue) bool { return q.Name == queue })
	if i < 0 {
		t.Fatalf("the manifest has no queue %q", queue)
	}
	return m.Queues[i]
}

func sequence(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
