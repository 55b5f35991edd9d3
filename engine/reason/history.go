package reason

// DeletedByThen is a queue that a restore of a moment leaves out, because it no longer existed.
const DeletedByThen Code = "deleted_by_then"

// Why a restore from the journal may lack messages, besides the gaps that the journal recorded.
const (
	NotJournaled  Code = "not_journaled"
	BeforeJournal Code = "before_journal"
	AfterJournal  Code = "after_journal"
	// CycleMissing is a time between two stored cycles that neither covers.
	CycleMissing Code = "cycle_missing"
	// JournalDamaged is the time of a journal's segment that is missing, or is not what was written.
	JournalDamaged Code = "journal_damaged"
	// NeverWhole means that no whole snapshot and no empty moment says what a queue had to begin with.
	NeverWhole Code = "never_whole"
	// BelowDepth means that the broker counted more messages than the journal accounts for.
	BelowDepth Code = "below_depth"
)
