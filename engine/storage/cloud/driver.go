// Package cloud makes a [storage.Store] of a service's bare requests. Retries,
// resumed downloads and the stall watchdog are written here, once; the SDKs'
// own are switched off.
package cloud

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Driver sends requests to one bucket, through a client from [Options.Client].
// Its keys include the prefix. It returns a service's refusal as a [*RefusalError],
// and may report a missing bucket as a missing object, except in Page.
type Driver interface {
	// Upload sends each of its requests through one of upload's methods.
	Upload(ctx context.Context, upload *Upload) error
	// Download reads from offset to the end. Of Info it fills in Version, and
	// Size with the number of bytes to come.
	Download(ctx context.Context, key string, offset int64) (io.ReadCloser, Info, error)
	Head(ctx context.Context, key string) (Info, error)
	Page(ctx context.Context, query Query) (Page, error)
	// Copy has the service copy an object, on the condition that to is free.
	Copy(ctx context.Context, from, to string) error
	// Delete may return ErrNotFound.
	Delete(ctx context.Context, key string) error
}

// Info describes one version of an object.
type Info struct {
	storage.Object
	// Version changes when the content does.
	Version string
	// Token is that of the Upload that wrote the object.
	Token string
}

// DescribeLock returns the text of a [storage.Object.Lock]. The mode may be "".
func DescribeLock(now, retainedUntil time.Time, mode string, held bool) string {
	var reasons []string
	if retainedUntil.After(now) {
		reason := "retained until " + retainedUntil.UTC().Format(time.RFC3339)
		if mode != "" {
			reason += fmt.Sprintf(" in %.20s mode", oneLine(mode))
		}
		reasons = append(reasons, reason)
	}
	if held {
		reasons = append(reasons, "under a legal hold")
	}
	return strings.Join(reasons, " and ")
}

// Query asks for one page of a listing.
type Query struct {
	Prefix string
	// Delimiter is "/" to group keys into folders, or "".
	Delimiter string
	// Cursor is the previous page's Next.
	Cursor string
	Limit  int32
}

// Page is part of a listing.
type Page struct {
	Objects []storage.Object
	// Folders are whole prefixes, each ending in the delimiter.
	Folders []string
	// Next is "" on the last page.
	Next string
}
