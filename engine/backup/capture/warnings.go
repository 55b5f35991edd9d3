package capture

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// Warnings gathers what the user should know about a backup. A warning means that somebody
// should act; anything else is a note. It is safe for concurrent use.
type Warnings struct {
	Log *slog.Logger
	// AcceptedQueues is backup.allow_partial_queues.
	AcceptedQueues []string

	warnings, notes textSet
}

// Add keeps a warning for the manifest, and logs it the first time.
func (w *Warnings) Add(text string) {
	if w.warnings.add(text) {
		w.Log.Warn(text)
	}
}

// Note keeps a fact for the manifest that asks for no action.
func (w *Warnings) Note(text string) {
	if w.notes.add(text) {
		w.Log.Debug(text)
	}
}

// AddAbout adds a warning about one queue.
func (w *Warnings) AddAbout(q discover.Queue, text string) { w.Add(about(q, text)) }

// NoteAbout adds a note about one queue.
func (w *Warnings) NoteAbout(q discover.Queue, text string) { w.Note(about(q, text)) }

// AddForecast warns that later backups will not read a queue. If the job accepts that already, it is a note.
func (w *Warnings) AddForecast(q discover.Queue, text string) {
	if config.MatchAny(w.AcceptedQueues, q.Name) {
		w.NoteAbout(q, text)
	} else {
		w.AddAbout(q, text)
	}
}

func about(q discover.Queue, text string) string {
	return fmt.Sprintf("queue %q in vhost %q: %s", q.Name, q.Vhost, text)
}

// Keep adds the warnings and notes that an earlier run has logged.
func (w *Warnings) Keep(earlier *manifest.Manifest) {
	for _, text := range earlier.Warnings {
		w.warnings.add(text)
	}
	for _, text := range earlier.Notes {
		w.notes.add(text)
	}
}

// Sorted returns every warning.
func (w *Warnings) Sorted() []string { return w.warnings.sorted() }

// Notes returns every note, sorted.
func (w *Warnings) Notes() []string { return w.notes.sorted() }

type textSet struct{ texts sync.Map }

func (s *textSet) add(text string) (isNew bool) {
	_, known := s.texts.LoadOrStore(text, true)
	return !known
}

func (s *textSet) sorted() (texts []string) {
	for text := range s.texts.Range {
		texts = append(texts, text.(string)) // Nothing else is stored.
	}
	slices.Sort(texts)
	return texts
}
