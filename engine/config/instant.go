package config

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Instant is a time in milliseconds since the epoch. Users may also write it
// in RFC 3339.
type Instant int64

// As milliseconds these numbers fall in the early 1970s: they are seconds or
// dates, and as a window's start they would quietly select everything.
const (
	minSuspectMillis = 1e7
	maxSuspectMillis = 1e11
)

// UnmarshalText reads epoch milliseconds or an RFC 3339 time.
func (i *Instant) UnmarshalText(data []byte) error {
	text := string(data)
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
		if millis >= minSuspectMillis && millis < maxSuspectMillis {
			return fmt.Errorf("%d is read as epoch milliseconds, which is %s. If you meant seconds, write %d000",
				millis, Instant(millis).Time().Format(time.DateOnly), millis)
		}
		*i = Instant(millis)
		return nil
	}
	// RFC 3339 allows a space for the T, and lower case.
	t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1)))
	if err != nil {
		return fmt.Errorf("%q is not a time. Write epoch milliseconds, "+
			"or RFC 3339 with a time zone, such as 2025-04-10T14:00:00Z", text)
	}
	*i = Instant(t.UnixMilli())
	return nil
}

// Time returns the instant in UTC.
func (i Instant) Time() time.Time { return time.UnixMilli(int64(i)).UTC() }

// UnmarshalJSON reads a number of milliseconds, or a string as [Instant.UnmarshalText] does.
func (i *Instant) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		return i.UnmarshalText([]byte(text))
	}
	return json.Unmarshal(data, (*int64)(i))
}
