package lease

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strconv"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	claimsFolder  = ".running"
	maxClaimBytes = 1 << 10
	// Within a claim's lifetime, its holder renews it and a waiting job reads it this many times.
	renewalsPerLifetime, pollsPerLifetime = 3, 30
)

// ErrClaimed means that another process runs the same continuous backup or drain.
var ErrClaimed = errors.New("the backup is running elsewhere")

var errHeld = fmt.Errorf("%w. Stop that job first, or choose another backup_id", ErrClaimed)

// Claim is the right to rewrite the manifests of a continuous backup, in all its
// cycles. Claims are numbered objects, and the highest number is in force. Storage
// lets only one job create each number, so two cannot both take over from a third.
type Claim struct {
	claims folder.Folder
	key    string
	// token starts the claim's content. A count of the renewals follows it.
	token    string
	renewals int
	renewer  renewer
}

// TakeClaim claims the continuous backup id. If another process has the claim, TakeClaim
// watches it for its lifetime: it returns ErrClaimed on a renewal, and otherwise takes over.
// So clocks need not agree. The returned context also ends if this process loses the claim.
func TakeClaim(ctx context.Context, store storage.Store, id string, lifetime time.Duration, log *slog.Logger) (context.Context, *Claim, error) {
	first, _ := manifest.SplitCycle(id)
	c := &Claim{claims: folder.Folder{Store: store, ID: claimsFolder + "/" + first}, token: rand.Text()}
	if err := c.take(ctx, lifetime, log); err != nil {
		return nil, nil, fmt.Errorf("claim backup %q: %w", id, err)
	}
	return c.renewer.start(ctx, lifetime/renewalsPerLifetime, log, c.renew), c, nil
}

// Release lets the next job start at once.
func (c *Claim) Release(ctx context.Context) {
	c.renewer.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	// The number of a claim that was lost may be another job's by now.
	if c.Check(ctx) == nil {
		withdraw(ctx, c.claims.Store, c.key)
	}
}

func (c *Claim) keyOf(number int) string { return c.claims.Key(strconv.Itoa(number)) }

// highest returns the highest claim in storage, or 0. A claim with no content was released.
func (c *Claim) highest(ctx context.Context) (number int, content []byte, err error) {
	claims, err := c.claims.List(ctx, "")
	for _, claim := range claims {
		n, _ := strconv.Atoi(path.Base(claim.Key)) // Any other name counts as 0.
		number = max(number, n)
	}
	if number > 0 {
		content, err = storage.ReadAll(ctx, c.claims.Store, c.keyOf(number), maxClaimBytes)
	}
	if errors.Is(err, storage.ErrNotFound) {
		err = nil // The claim was released after the listing.
	}
	return number, content, err
}

func (c *Claim) take(ctx context.Context, lifetime time.Duration, log *slog.Logger) error {
	number, first, err := c.highest(ctx)
	if err == nil && len(first) > 0 {
		log.InfoContext(ctx, "another job has claimed this backup. Waiting to see whether that job is still running", "at_most", lifetime)
		_, err = wait.Until(ctx, lifetime, lifetime/pollsPerLifetime, func() (released bool, err error) {
			var content []byte
			if number, content, err = c.highest(ctx); len(content) > 0 && !bytes.Equal(content, first) {
				err = errHeld
			}
			return len(content) == 0, err
		})
	}
	if err != nil {
		return err
	}
	c.key = c.keyOf(number + 1)
	err = storage.CreateBytes(ctx, c.claims.Store, c.key, c.content())
	if errors.Is(err, storage.ErrExists) {
		return errHeld
	}
	if err == nil && number > 0 {
		withdraw(ctx, c.claims.Store, c.keyOf(number))
	}
	return err
}

func (c *Claim) content() []byte { return fmt.Appendf(nil, "%s %d\n", c.token, c.renewals) }

// Check returns ErrClaimed if another job has taken over. A nil claim passes.
func (c *Claim) Check(ctx context.Context) error {
	if c == nil {
		return nil
	}
	_, content, err := c.highest(ctx)
	if err == nil && !bytes.HasPrefix(content, []byte(c.token)) {
		return fmt.Errorf("%w: this job no longer holds the claim %q, so it has stopped. Run only one job with this backup_id", ErrClaimed, c.key)
	}
	return err
}

func (c *Claim) renew(ctx context.Context) error {
	if err := c.Check(ctx); err != nil {
		return err
	}
	c.renewals++
	return storage.PutBytes(ctx, c.claims.Store, c.key, c.content())
}
