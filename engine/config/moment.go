package config

import (
	"encoding/json"
	"math"
)

// Moment is an [Instant], or [LatestMoment].
type Moment Instant

// LatestMoment is written "latest". It stands for the end of a journal.
const LatestMoment Moment = math.MaxInt64

// UnmarshalText reads "latest", or a time as [Instant.UnmarshalText] does.
func (m *Moment) UnmarshalText(data []byte) error {
	if string(data) == Latest {
		*m = LatestMoment
		return nil
	}
	return (*Instant)(m).UnmarshalText(data)
}

// UnmarshalJSON reads a number of milliseconds, or a string as [Moment.UnmarshalText] does.
func (m *Moment) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		return m.UnmarshalText([]byte(text))
	}
	return json.Unmarshal(data, (*int64)(m))
}

// ReadsJournal reports whether the messages come from the cycles of a continuous backup, and not from one backup.
func (r Restore) ReadsJournal() bool { return r.AsOf != nil || r.TimeField == ArrivedAt }

func (r Restore) checkAsOf(f *findings) {
	if r.AsOf == nil {
		return
	}
	if r.TimeWindowEnd != nil {
		f.add("time_window_end", "cannot be used with as_of, which is the end already. Remove one of them")
	}
	if r.TimeField != BackedUpAt && r.TimeField != ArrivedAt {
		f.add("time_field", "cannot be %s with as_of, which goes by the time of arrival. Remove time_field", r.TimeField)
	}
	if r.TimeWindowStart != nil && *r.TimeWindowStart > Instant(*r.AsOf) {
		f.add("time_window_start", "is after as_of, so no message can match. Move it to an earlier time")
	}
}
