package folder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// BufferBytes is the size of each read from storage.
const BufferBytes = 256 << 10

func missing(o manifest.Object) *manifest.Damage { return o.Damaged(manifest.Missing, "is missing") }

// Archived is the damage of an object that must leave an offline tier before it can be read.
func Archived(o manifest.Object) *manifest.Damage {
	return o.Damaged(manifest.Archived, "is in an archive tier")
}

func wrongSize(o manifest.Object, size int64) *manifest.Damage {
	return o.Damaged(manifest.WrongSize, "has %d bytes, and the manifest says %d", size, o.SizeBytes)
}

// Check finds the objects that are missing, of the wrong size or in an archive
// tier. It lists the folder, and opens nothing.
func (f Folder) Check(ctx context.Context, objects []manifest.Object) ([]manifest.Damage, error) {
	listing, err := f.List(ctx, "")
	if err != nil {
		return nil, err
	}
	listed := make(map[string]storage.Object, len(listing))
	for _, stored := range listing {
		listed[stored.Key] = stored
	}
	var damage []manifest.Damage
	for _, object := range objects {
		switch stored, found := listed[object.Key]; {
		case !found:
			damage = append(damage, *missing(object))
		case stored.Size != object.SizeBytes:
			damage = append(damage, *wrongSize(object, stored.Size))
		case stored.Archived:
			damage = append(damage, *Archived(object))
		}
	}
	return damage, nil
}

// Verifier reads an object, and ends with io.EOF only if its size and checksum
// match the manifest. It keeps returning its first error.
type Verifier struct {
	// Body is the object as storage opened it. The caller closes it.
	Body   io.ReadCloser
	object manifest.Object
	digest hash.Hash
	size   int64
	err    error
}

// Open starts to read an object. One that is missing or archived is a [*manifest.Damage].
func (f Folder) Open(ctx context.Context, object manifest.Object) (*Verifier, error) {
	switch body, err := f.Store.Open(ctx, f.Key(object.Key)); {
	case errors.Is(err, storage.ErrNotFound):
		return nil, missing(object)
	case errors.Is(err, storage.ErrArchived):
		return nil, Archived(object)
	case err != nil:
		return nil, err
	default:
		return &Verifier{Body: body, object: object, digest: sha256.New()}, nil
	}
}

func (v *Verifier) Read(p []byte) (n int, err error) {
	if v.err != nil {
		return 0, v.err
	}
	n, v.err = v.Body.Read(p)
	v.digest.Write(p[:n])
	v.size += int64(n)
	switch {
	case v.size > v.object.SizeBytes:
		n, v.err = 0, v.object.Damaged(manifest.WrongSize, "is longer than the %d bytes that the manifest says", v.object.SizeBytes)
	case v.err != io.EOF: //nolint:errorlint // A wrapped EOF is a failure of storage, not the end.
	case v.size < v.object.SizeBytes:
		v.err = wrongSize(v.object, v.size)
	case manifest.FormatChecksum(v.digest.Sum(nil)) != v.object.Checksum:
		v.err = v.object.Damaged(manifest.WrongChecksum, "is damaged: it does not match its checksum")
	}
	return n, v.err
}

var copyBuffers = sync.Pool{New: func() any { return new([BufferBytes]byte) }}

// CopyTo copies the unread rest to dst, at most BufferBytes at a time. It returns
// nil only if the whole object matches the manifest.
func (v *Verifier) CopyTo(dst io.Writer) error {
	buffer := copyBuffers.Get().(*[BufferBytes]byte)
	defer copyBuffers.Put(buffer)
	// The wrapper hides ReadFrom, which would use a smaller buffer of its own.
	_, err := io.CopyBuffer(struct{ io.Writer }{dst}, v, buffer[:])
	return err
}

// Verify checks an object's size and checksum. If read is not nil, it is given the bytes
// as they arrive, and what it saw is verified only once Verify returns nil. A failure of
// storage or a wrong checksum explains any error of read, and so is returned instead.
func (f Folder) Verify(ctx context.Context, object manifest.Object, read func(stored io.Reader) error) error {
	stored, err := f.Open(ctx, object)
	if err != nil {
		return err
	}
	if read != nil {
		err = read(stored)
	}
	return cmp.Or(errors.Join(stored.CopyTo(io.Discard), stored.Body.Close()), err)
}
