package cloud

import (
	"context"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Copy implements [storage.Copier].
func (s *Store) Copy(ctx context.Context, from, to string) error {
	// Some services ignore the condition on a copy, although they honour it on an upload.
	_, err := s.head(ctx, to)
	if err == nil {
		err = storage.ErrExists
	} else if errors.Is(err, storage.ErrNotFound) {
		err = s.onObject(ctx, from, func(name string) error { return s.driver.Copy(ctx, name, s.prefix+to) })
	}
	return storage.Failure(s, "copy to", to, err)
}

// CopiesAreLinks implements [storage.Copier].
func (s *Store) CopiesAreLinks() bool { return false }
