package storage

import "context"

// Copier is a [Store] that can copy an object without passing its bytes through this process.
type Copier interface {
	// Copy durably creates to with the bytes of from. Deleting or replacing either leaves the other
	// as it is. It returns ErrNotFound if from is missing, and ErrExists if to is taken, even by an
	// attempt whose answer was lost. After any other error, reading and writing may still work.
	Copy(ctx context.Context, from, to string) error
	// CopiesAreLinks reports whether a copy shares its original's bytes and modification time.
	CopiesAreLinks() bool
}
