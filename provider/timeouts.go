package provider

import (
	"context"
	"fmt"
	"time"
)

// defaultStall is also how long a broker lets a client hold a message.
const defaultStall = duration(30 * time.Minute)

// duration is a time limit as users write it; zero is none.
type duration time.Duration

// UnmarshalText reads a positive duration.
func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed <= 0 {
		return fmt.Errorf(`%q is not a positive duration. Write it like "90s", "20m" or "2h30m"`, text)
	}
	*d = duration(parsed)
	return nil
}

func (d duration) String() string { return time.Duration(d).String() }

// limit returns a context that ends after d, and names the timeout as its cause.
func (d duration) limit(ctx context.Context, name string) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, time.Duration(d), fmt.Errorf("timed out after %v (timeouts.%s). Raise that limit if the work needs more time", d, name))
}

type readTimeout struct {
	Read duration `json:"read" doc:"The longest that a plan or a refresh may take, such as \"5m\"."`
}

type stallTimeout struct {
	NoProgress duration `json:"no_progress" doc:"How long the job may move no message before it is stopped."`
}

type jobTimeouts struct {
	readTimeout
	stallTimeout

	Create duration `json:"create" doc:"The longest that the job may take, such as \"2h\". A job that runs out of time stops safely."`
	Delete duration `json:"delete" doc:"The longest that a destroy may take."`
}

func defaultJobTimeouts() jobTimeouts {
	return jobTimeouts{stallTimeout: stallTimeout{NoProgress: defaultStall}}
}
