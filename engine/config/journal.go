package config

const (
	defaultJournalBytes = 1 << 30
	minJournalBytes     = 1 << 10
	maxJournalBytes     = 1 << 40
)

// Journal says which queues' arrivals a continuous backup records. Neither setting
// defines the job, so that a running journal can be given another queue or more room.
type Journal struct {
	Queues   []string `json:"queues,omitempty" doc:"Selected queues of which every arriving message is recorded; * and ? are wildcards."`
	MaxBytes int64    `json:"max_bytes"        doc:"How many bytes of messages may wait in the broker for each journaled queue. Past this, the oldest are dropped from the journal."`
}

// Enabled reports whether the job keeps a journal.
func (j Journal) Enabled() bool { return len(j.Queues) > 0 }

// IsSet reports whether the user has given any of the settings.
func (j Journal) IsSet() bool {
	return j.Enabled() || j.MaxBytes != 0 && j.MaxBytes != defaultJournalBytes
}

func (j Journal) check(f *findings, continuous bool) {
	switch {
	case !j.IsSet():
		return
	case !j.Enabled():
		f.add("journal.max_bytes", "is set, but no queue is journaled. Name the queues in backup.journal.queues, or remove max_bytes")
	case !continuous:
		f.add("journal.queues", "is set, but only a continuous backup keeps a journal. Set backup.stop_at_current_depth to false, or remove the journal section")
	}
	checkNames(f, "journal.queues", j.Queues)
	inRange(f, "journal.max_bytes", j.MaxBytes, minJournalBytes, maxJournalBytes)
}

// ValidateSource checks the one section that is used to remove a journal by its id.
func (j Job) ValidateSource() error {
	if j.Source == nil {
		return &FieldError{Path: "source", Problem: "is missing. Add this section, with the broker that has the journal"}
	}
	return j.Source.Validate()
}
