package catalog

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

// Span is a length of time that users write in weeks, days and hours, such as "7d" or "1w12h".
// It has no unit m, which some tools read as minutes and others as months.
type Span time.Duration

var (
	spanSyntax = regexp.MustCompile(`^(?:(\d+)w)?(?:(\d+)d)?(?:(\d+)h)?$`)
	// spanUnits are in the order of spanSyntax's groups.
	spanUnits = []time.Duration{7 * 24 * time.Hour, 24 * time.Hour, time.Hour}
)

// UnmarshalText reads a span of an hour or more.
func (s *Span) UnmarshalText(text []byte) error {
	var total time.Duration
	if groups := spanSyntax.FindStringSubmatch(string(text)); groups != nil {
		for i, digits := range groups[1:] {
			count, err := strconv.ParseInt("0"+digits, 10, 64)
			if err != nil || count > int64((math.MaxInt64-total)/spanUnits[i]) {
				return fmt.Errorf("%q is too long a time. Use less than 290 years", text)
			}
			total += time.Duration(count) * spanUnits[i]
		}
	}
	if total == 0 {
		return fmt.Errorf(`%q is not a positive number of weeks, days or hours. Write it like "4w", "7d", "36h" or "1w3d"`, text)
	}
	*s = Span(total)
	return nil
}

// MarshalText writes whole hours, and nothing for the zero span.
func (s Span) MarshalText() ([]byte, error) {
	if s == 0 {
		return nil, nil
	}
	return fmt.Appendf(nil, "%dh", int64(time.Duration(s)/time.Hour)), nil
}

// Age is a positive time that users write as a [Span], or as Go writes a duration, such as "90m".
type Age time.Duration

// UnmarshalText reads either form.
func (a *Age) UnmarshalText(text []byte) error {
	age, err := time.ParseDuration(string(text))
	if err != nil {
		err = (*Span)(&age).UnmarshalText(text)
	}
	if err != nil || age <= 0 {
		return fmt.Errorf(`%q is not a positive duration. Write it like "90m", "26h", "7d" or "2w"`, text)
	}
	*a = Age(age)
	return nil
}

// MarshalText writes what String returns.
func (a Age) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

func (a Age) String() string { return time.Duration(a).String() }
