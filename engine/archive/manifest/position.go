package manifest

// LinkMarker dates an unfinished backup whose segments are hard links, which keep the time of the first copy.
const LinkMarker = QueuesFolder + ".linking"

// Position is a point in a quorum queue's history at which it had exactly the entry's messages.
type Position struct {
	// Leader, Term and Index are the end of the queue's Raft log.
	Leader string `json:"leader"`
	Term   int64  `json:"term"`
	Index  int64  `json:"index"`
	// Token is also in the queue's ledger note. It tells the queue from a later one of the same name.
	Token string `json:"token"`
}

// Reusable reports whether the entry can stand for the queue for as long as the queue stays at its Position.
func (q *Queue) Reusable() bool {
	return q.Position != nil && q.Status == Captured && q.UnseenMessages == 0 && !q.UnseenUnknown
}

// SeenAt returns when the backup began to read the queue, or found that it still had an earlier backup's messages.
// The entry must have a segment.
func (q *Queue) SeenAt() int64 {
	if q.UnchangedSince != "" {
		return q.UnchangedAt
	}
	if q.Stream != nil && q.Stream.Base != nil {
		return q.Stream.Base.CheckedAt
	}
	return q.Segments[0].BackedUpAt.First
}
