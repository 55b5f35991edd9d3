// Package memory is a store that lasts as long as the process, for tests.
package memory

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

// New returns an empty store.
func New() *cloud.Store { return cloud.New(new(driver), "memory", "", cloud.Options{}) }

// driver maps each key to its entry.
type driver struct{ entries sync.Map }

type entry struct {
	info cloud.Info
	data []byte
}

func (d *driver) Upload(ctx context.Context, upload *cloud.Upload) error {
	return upload.SendWhole(ctx, func(ctx context.Context, part cloud.Part) error {
		var data bytes.Buffer
		if err := storage.Copy(ctx, &data, part.Body, upload.Size); err != nil {
			return err
		}
		object := storage.Object{Key: upload.Key, Size: upload.Size, Modified: time.Now()}
		written := entry{info: cloud.Info{Object: object, Token: upload.Token}, data: data.Bytes()}
		if upload.Replace {
			d.entries.Store(upload.Key, written)
		} else if _, taken := d.entries.LoadOrStore(upload.Key, written); taken {
			return storage.ErrExists
		}
		return nil
	})
}

// Download has no offset to apply, because a read from memory never breaks.
func (d *driver) Download(ctx context.Context, key string, _ int64) (io.ReadCloser, cloud.Info, error) {
	found, err := d.find(key)
	return io.NopCloser(bytes.NewReader(found.data)), found.info, cmp.Or(ctx.Err(), err)
}

func (d *driver) Head(ctx context.Context, key string) (cloud.Info, error) {
	found, err := d.find(key)
	return found.info, cmp.Or(ctx.Err(), err)
}

func (d *driver) Copy(ctx context.Context, from, to string) error {
	copied, err := d.find(from)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	copied.info.Key, copied.info.Modified = to, time.Now()
	if _, taken := d.entries.LoadOrStore(to, copied); taken {
		return storage.ErrExists
	}
	return nil
}

func (d *driver) find(key string) (entry, error) {
	if found, ok := d.entries.Load(key); ok {
		return found.(entry), nil
	}
	return entry{}, storage.ErrNotFound
}

// Page returns the whole listing.
func (d *driver) Page(ctx context.Context, query cloud.Query) (page cloud.Page, _ error) {
	for _, found := range d.entries.Range {
		object := found.(entry).info.Object
		rest, matches := strings.CutPrefix(object.Key, query.Prefix)
		if name, _, nested := strings.Cut(rest, "/"); matches && nested && query.Delimiter != "" {
			page.Folders = append(page.Folders, query.Prefix+name+"/")
		} else if matches {
			page.Objects = append(page.Objects, object)
		}
	}
	slices.SortFunc(page.Objects, func(a, b storage.Object) int { return cmp.Compare(a.Key, b.Key) })
	return page, ctx.Err()
}

func (d *driver) Delete(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	d.entries.Delete(key)
	return nil
}
