// Package storagetest holds every backend to the contract of [storage.Store].
package storagetest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Run is the conformance suite. Each call of open returns an empty store.
func Run(t *testing.T, open func(*testing.T) storage.Store) {
	t.Helper()
	for name, check := range map[string]func(*testing.T, storage.Store){
		"RoundTrip":                roundTrip,
		"CreateNeverReplaces":      createNeverReplaces,
		"RacingCreates":            racingCreates,
		"PutReplaces":              putReplaces,
		"FailedWritesLeaveNothing": failedWritesLeaveNothing,
		"Copy":                     copying,
		"Missing":                  missing,
		"Cancelled":                cancelled,
		"Delete":                   deletion,
		"OddKeys":                  oddKeys,
		"BadKeys":                  badKeys,
		"Listing":                  listing,
		"LongListing":              longListing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, open(t))
		})
	}
}

// Bytes returns size bytes of noise, the same for the same seed.
func Bytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // It never fails.
	return data
}

// Create stores data under key, or ends the test.
func Create(t *testing.T, store storage.Store, key string, data []byte) {
	t.Helper()
	if err := storage.CreateBytes(t.Context(), store, key, data); err != nil {
		t.Fatal(err)
	}
}

// Keys returns the keys under prefix, or ends the test.
func Keys(t *testing.T, store storage.Store, prefix string) []string {
	t.Helper()
	var keys []string
	for object, err := range store.List(t.Context(), prefix) {
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, object.Key)
	}
	return keys
}

// WantContent fails the test unless key holds want.
func WantContent(t *testing.T, store storage.Store, key string, want []byte) {
	t.Helper()
	got, err := storage.ReadAll(t.Context(), store, key, int64(len(want)))
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(got, want) {
		t.Errorf("%q holds %d bytes that are not the %d written", key, len(got), len(want))
	}
}

// WantClass fails the test unless err is want, and of no other class.
func WantClass(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
	for _, class := range []error{
		storage.ErrNotFound, storage.ErrExists, storage.ErrDenied, storage.ErrThrottled,
		storage.ErrArchived, storage.ErrNoBucket, storage.ErrLocked,
	} {
		if errors.Is(err, class) && !errors.Is(want, class) {
			t.Errorf("error %q is of class %q, want only %q", err, class, want)
		}
	}
}

// WantClassEverywhere fails the test unless every method of store, used on key,
// fails with want alone.
func WantClassEverywhere(t *testing.T, store storage.Store, key string, want error) {
	t.Helper()
	for method, err := range tryEverything(t.Context(), store, key) {
		t.Run(method, func(t *testing.T) { WantClass(t, err, want) })
	}
}
