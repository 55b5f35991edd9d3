package manifest

import "terraform-provider-rabbitmqbackup/engine/config"

// For returns the window that selects the queue's records. The records of an unchanged queue count as
// backed up twice: when they were read, and when this backup found that the queue still had them.
func (w Window) For(q *Queue) Window {
	if at, again := q.BackedUpAgain(w.Field); again && !w.startsAfter(at) && !w.endsBefore(at) {
		return Window{Field: w.Field}
	}
	return w
}

// BackedUpAgain returns the second time that all the queue's records have for a field, if they have one.
func (q *Queue) BackedUpAgain(field config.TimeField) (at int64, again bool) {
	return q.UnchangedAt, q.UnchangedSince != "" && (field == "" || field == config.BackedUpAt)
}
