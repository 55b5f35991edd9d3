package management

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"strconv"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	firstPause = 100 * time.Millisecond
	lastPause  = 4 * time.Second
	// maxRetryAfter bounds the pause that a proxy may ask for.
	maxRetryAfter = 30 * time.Second
)

// Retry repeats, for some seconds, a call whose failure may be transient. The call must
// be safe to repeat. [Client.Get] retries by itself.
func Retry(ctx context.Context, call func() error) error {
	for pause := firstPause; ; pause *= 2 {
		err := call()
		if pause > lastPause || !isTransient(err) {
			return err
		}
		var asked time.Duration
		if status, ok := errors.AsType[*StatusError](err); ok {
			asked = status.retryAfter
		}
		if err := wait.For(ctx, max(pause, asked)); err != nil {
			return err
		}
	}
}

func isTransient(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		// The broker's listings fail with 500 when something is deleted as they are made.
		return status.Code == http.StatusTooManyRequests || status.Code >= http.StatusInternalServerError
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	// A call that timed out has already been waited for long enough.
	return errors.Is(err, ErrUnreachable) && !untrusted && !errors.Is(err, context.DeadlineExceeded)
}

// retryAfter reads the header in either of its forms, seconds or a date.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(text); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	return 0
}
