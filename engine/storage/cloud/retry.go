package cloud

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// maxAttempts outlasts an outage of about 40 seconds at the default backoff.
	maxAttempts = 10
	// firstContactAttempts is for a service that has never answered, where a
	// wrong address is likelier than an outage.
	firstContactAttempts = 3
	// maxStalls ends a request sooner when each attempt fails slowly, by stalling.
	maxStalls = 3
)

// backoff counts the attempts at one request, and waits between them.
type backoff struct {
	store            *Store
	attempts, stalls int
}

func (s *Store) retry(ctx context.Context, request func() error) error {
	attempts := backoff{store: s}
	for {
		err := request()
		if err == nil {
			s.reached.Store(true)
			return nil
		}
		if err := attempts.wait(ctx, err); err != nil {
			return err
		}
	}
}

// wait returns nil when it is time to try again after failure, or else the
// error to end with.
func (b *backoff) wait(ctx context.Context, failure error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	failure = withoutURL(failure)
	b.attempts++
	if errors.Is(failure, ErrStalled) {
		b.stalls++
	}
	if b.attempts >= b.limit(failure) || b.stalls >= maxStalls {
		if b.attempts > 1 && IsTransient(failure) {
			return fmt.Errorf("gave up after %d attempts: %w", b.attempts, failure)
		}
		return failure
	}

	pause := b.store.opts.backoff() << (b.attempts - 1)
	return wait.For(ctx, pause-rand.N(pause/2+1)) //nolint:gosec // Jitter is no secret.
}

func (b *backoff) limit(failure error) int {
	_, answered := errors.AsType[*RefusalError](failure)
	_, noCredentials := errors.AsType[*CredentialError](failure)
	switch {
	case !IsTransient(failure):
		return 1
	case answered || b.store.reached.Load():
		return maxAttempts
	case noCredentials: // Credential sources make their own attempts.
		return 1
	default:
		return firstContactAttempts
	}
}
