package cloud

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const pageSize = 1000

// Store is a [storage.Store] in a folder of a bucket.
type Store struct {
	driver   Driver
	location string
	prefix   string
	opts     Options
	// reached is set once the service has taken a request, and bucketExists
	// once a 404 can only be about an object.
	reached, bucketExists atomic.Bool
}

// New returns the store under prefix, which is "" or ends in a slash, in the
// bucket that driver serves and that messages call bucketURL.
func New(driver Driver, bucketURL, prefix string, opts Options) *Store {
	return &Store{driver: driver, location: strings.TrimSuffix(bucketURL+"/"+prefix, "/"), prefix: prefix, opts: opts}
}

// String implements [storage.Store].
func (s *Store) String() string { return s.location }

// Stat implements [storage.Store].
func (s *Store) Stat(ctx context.Context, key string) (storage.Object, error) {
	info, err := s.head(ctx, key)
	if err != nil {
		return storage.Object{}, storage.Failure(s, "look up", key, err)
	}
	info.Key = key
	return info.Object, nil
}

func (s *Store) head(ctx context.Context, key string) (info Info, err error) {
	err = s.onObject(ctx, key, func(name string) (err error) {
		info, err = s.driver.Head(ctx, name)
		return err
	})
	return info, err
}

// Delete implements [storage.Store].
func (s *Store) Delete(ctx context.Context, key string) error {
	err := s.onObject(ctx, key, func(name string) error { return s.driver.Delete(ctx, name) })
	if errors.Is(err, storage.ErrNotFound) {
		return nil
	}
	return storage.Failure(s, "delete", key, err)
}

// onObject retries a request about key, and returns ErrNotFound only from a
// bucket that exists: a bare 404 does not say which of the two is missing.
func (s *Store) onObject(ctx context.Context, key string, request func(name string) error) error {
	if err := s.checkKey(key); err != nil {
		return err
	}
	err := s.retry(ctx, func() error { return request(s.prefix + key) })
	if !errors.Is(err, storage.ErrNotFound) || s.bucketExists.Load() {
		return err
	}
	// A bucket that refuses to be listed exists too.
	if _, err := s.page(ctx, Query{Prefix: s.prefix, Limit: 1}); err != nil && !errors.Is(err, storage.ErrDenied) {
		return err
	}
	s.bucketExists.Store(true)
	return err
}

func (s *Store) checkKey(key string) error {
	if err := storage.CheckKey(key); err != nil {
		return err
	}
	if len(s.prefix)+len(key) > storage.MaxKeyBytes {
		return fmt.Errorf("%w: with the prefix it is longer than %d bytes. Use a shorter prefix", storage.ErrBadKey, storage.MaxKeyBytes)
	}
	return nil
}

// List implements [storage.Store]. It leaves out what no key can name, such as
// the markers that consoles create for folders.
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for page, err := range s.pages(ctx, prefix, "") {
			if err != nil {
				yield(storage.Object{}, err)
				return
			}
			for _, object := range page.Objects {
				object.Key = strings.TrimPrefix(object.Key, s.prefix)
				if storage.CheckKey(object.Key) == nil && !yield(object, nil) {
					return
				}
			}
		}
	}
}

// Folders implements [storage.Store].
func (s *Store) Folders(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	for page, err := range s.pages(ctx, prefix, "/") {
		if err != nil {
			return nil, err
		}
		for _, folder := range page.Folders {
			if name := strings.TrimSuffix(strings.TrimPrefix(folder, s.prefix+prefix), "/"); storage.CheckKey(name) == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (s *Store) pages(ctx context.Context, prefix, delimiter string) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		if err := storage.CheckPrefix(prefix); err != nil {
			yield(Page{}, storage.Failure(s, "list", prefix, err))
			return
		}
		query := Query{Prefix: s.prefix + prefix, Delimiter: delimiter, Limit: pageSize}
		for {
			page, err := s.page(ctx, query)
			if err == nil && page.Next != "" && page.Next == query.Cursor {
				err = errors.New("the service sent the same page twice, so the listing cannot be completed. Check the endpoint and any proxy in front of it")
			}
			if !yield(page, storage.Failure(s, "list", prefix, err)) || err != nil || page.Next == "" {
				return
			}
			query.Cursor = page.Next
		}
	}
}

func (s *Store) page(ctx context.Context, query Query) (page Page, err error) {
	err = s.retry(ctx, func() (err error) {
		page, err = s.driver.Page(ctx, query)
		return err
	})
	return page, asMissingBucket(err)
}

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
