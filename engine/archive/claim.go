package archive

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strconv"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	claimsFolder  = ".running/"
	maxClaimBytes = 1 << 10
	// A claim is renewed this many times in the time that it takes to lapse, and a
	// job that waits for it looks this many times.
	renewalsPerLapse, looksPerLapse = 3, 30
)

// ErrClaimed means that another process runs the same continuous backup.
var ErrClaimed = errors.New("the continuous backup is running elsewhere")

// Claim is the right to rewrite the manifests of a continuous backup, in all its
// cycles. Claims are numbered objects, and the highest holds. Storage lets only
// one job create each number, so two cannot both take over from a third.
type Claim struct {
	archive *Archive
	id      string
	key     string
	// token starts the claim's content, which goes on with a count of its renewals.
	token string
	// stopRenewing returns once no renewal is under way.
	stopRenewing func()
}

// Claim takes the continuous backup id for this process. If another has it,
// Claim watches for as long as lapse: it returns ErrClaimed on seeing a renewal,
// and otherwise takes over. So no two clocks need agree. The returned context
// also ends if this process is taken over in turn.
func (a *Archive) Claim(ctx context.Context, id string, lapse time.Duration, log *slog.Logger) (context.Context, *Claim, error) {
	if err := config.ValidateBackupID(id); err != nil {
		return nil, nil, err
	}
	first, _ := splitCycle(id)
	c := &Claim{archive: a, id: first, token: rand.Text()}
	if err := c.take(ctx, lapse, log); err != nil {
		return nil, nil, fmt.Errorf("claim backup %q: %w", id, err)
	}

	// A job that was told to stop still has a manifest to write.
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	held, lose := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		lose(c.renew(renewing, lapse/renewalsPerLapse, log))
	}()
	c.stopRenewing = func() { stop(); <-stopped }
	return held, c, nil
}

// Release lets the next job start at once.
func (c *Claim) Release(ctx context.Context) {
	c.stopRenewing()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	// The number of a claim that was lost may be another job's by now.
	if c.check(ctx) == nil {
		c.archive.withdraw(ctx, c.key)
	}
}

// storedClaim is the highest claim in storage, or zero. It is free if it has no content.
type storedClaim struct {
	number  int
	content []byte
}

func (c *Claim) keyOf(number int) string { return fmt.Sprint(claimsFolder, c.id, "/", number) }

func (c *Claim) highest(ctx context.Context) (stored storedClaim, err error) {
	for object, err := range c.archive.store.List(ctx, claimsFolder+c.id+"/") {
		if err != nil {
			return storedClaim{}, err
		}
		number, _ := strconv.Atoi(path.Base(object.Key)) // Any other name counts as 0.
		stored.number = max(stored.number, number)
	}
	if stored.number > 0 {
		stored.content, err = storage.ReadAll(ctx, c.archive.store, c.keyOf(stored.number), maxClaimBytes)
	}
	if errors.Is(err, storage.ErrNotFound) {
		err = nil // It was released since the listing.
	}
	return stored, err
}

func (c *Claim) take(ctx context.Context, lapse time.Duration, log *slog.Logger) error {
	refusal := fmt.Errorf("%w. Stop that job first, or choose another backup_id", ErrClaimed)
	first, err := c.highest(ctx)
	if err != nil {
		return err
	}
	if len(first.content) > 0 {
		log.InfoContext(ctx, "the backup is claimed; waiting to see whether its job is still running", "at_most", lapse)
	}
	last := first
	for deadline := time.Now().Add(lapse); len(last.content) > 0 && time.Now().Before(deadline); {
		if err := wait.For(ctx, lapse/looksPerLapse); err != nil {
			return err
		}
		if last, err = c.highest(ctx); err != nil {
			return err
		}
		if len(last.content) > 0 && !bytes.Equal(last.content, first.content) {
			return refusal
		}
	}

	c.key = c.keyOf(last.number + 1)
	if err := storage.CreateBytes(ctx, c.archive.store, c.key, c.content(0)); errors.Is(err, storage.ErrExists) {
		return refusal
	} else if err != nil {
		return err
	}
	if last.number > 0 {
		c.archive.withdraw(ctx, c.keyOf(last.number))
	}
	return nil
}

func (c *Claim) content(renewals int) []byte { return fmt.Appendf(nil, "%s %d\n", c.token, renewals) }

// check returns ErrClaimed if another job has taken over. A nil claim passes.
func (c *Claim) check(ctx context.Context) error {
	if c == nil {
		return nil
	}
	stored, err := c.highest(ctx)
	if err == nil && !strings.HasPrefix(string(stored.content), c.token) {
		return fmt.Errorf("%w: this job no longer holds %q, so it has stopped. Run only one job with this backup_id", ErrClaimed, c.key)
	}
	return err
}

// renew returns once ctx ends or the claim is lost.
func (c *Claim) renew(ctx context.Context, interval time.Duration, log *slog.Logger) error {
	for renewals := 1; wait.For(ctx, interval) == nil; renewals++ {
		err := c.check(ctx)
		if err == nil {
			err = storage.PutBytes(ctx, c.archive.store, c.key, c.content(renewals))
		}
		switch {
		case errors.Is(err, ErrClaimed):
			return err
		case err != nil && ctx.Err() == nil:
			log.WarnContext(ctx, "the backup's claim could not be renewed; trying again", "cause", err)
		}
	}
	return nil
}
