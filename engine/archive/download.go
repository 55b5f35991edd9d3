package archive

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"sync"
)

const (
	checksumPrefix  = "sha256:"
	readBufferBytes = 256 << 10
)

func formatChecksum(digest []byte) string { return checksumPrefix + hex.EncodeToString(digest) }

func checksumOf(data []byte) string {
	digest := sha256.Sum256(data)
	return formatChecksum(digest[:])
}

// verifier reads an object, and ends with io.EOF only if it was as the
// manifest says. It keeps returning its first error.
type verifier struct {
	body   io.ReadCloser
	object Object
	digest hash.Hash
	size   int64
	err    error
}

func (a *Archive) openObject(ctx context.Context, id string, object Object) (*verifier, error) {
	body, err := a.store.Open(ctx, fullKey(id, object.Key))
	if err != nil {
		return nil, object.explain(err)
	}
	return &verifier{body: body, object: object, digest: sha256.New()}, nil
}

func (v *verifier) Read(p []byte) (n int, err error) {
	if v.err != nil {
		return 0, v.err
	}
	n, v.err = v.body.Read(p)
	v.digest.Write(p[:n])
	v.size += int64(n)
	switch {
	case v.size > v.object.SizeBytes:
		n, v.err = 0, v.object.damage(WrongSize, "is longer than the %d bytes that the manifest says", v.object.SizeBytes)
	case v.err != io.EOF: //nolint:errorlint // A wrapped EOF is a failure of storage, not the end.
	case v.size < v.object.SizeBytes:
		v.err = v.object.wrongSize(v.size)
	case formatChecksum(v.digest.Sum(nil)) != v.object.Checksum:
		v.err = v.object.damage(WrongChecksum, "is damaged: it does not match its checksum")
	}
	return n, v.err
}

var copyBuffers = sync.Pool{New: func() any { return new([readBufferBytes]byte) }}

// finish copies what has not been read to dst, and closes the object. It
// returns nil only if the object was sound.
func (v *verifier) finish(dst io.Writer) error {
	return errors.Join(v.copyTo(dst), v.body.Close())
}

func (v *verifier) copyTo(dst io.Writer) error {
	buffer := copyBuffers.Get().(*[readBufferBytes]byte)
	defer copyBuffers.Put(buffer)
	// The wrapper hides ReadFrom, which would bring a smaller buffer of its own.
	_, err := io.CopyBuffer(struct{ io.Writer }{dst}, v, buffer[:])
	return err
}

// download copies an object to dst. Until it returns nil, dst is unverified.
func (a *Archive) download(ctx context.Context, id string, object Object, dst io.Writer) error {
	stored, err := a.openObject(ctx, id, object)
	if err != nil {
		return err
	}
	return stored.finish(dst)
}

// fetch returns an object's bytes once all have matched its checksum. The
// caller calls release when it has finished reading.
func (a *Archive) fetch(ctx context.Context, id string, object Object, spoolDir string) (_ io.Reader, release func(), err error) {
	stored, err := a.openObject(ctx, id, object)
	if err != nil {
		return nil, nil, err
	}
	if file, isFile := stored.body.(io.ReaderAt); isFile && object.SizeBytes > smallSegmentBytes {
		data, err := newInPlace(file)
		if err == nil {
			err = stored.copyTo(data)
		}
		if err != nil {
			return nil, nil, errors.Join(err, stored.body.Close())
		}
		return data, func() { _ = stored.body.Close() }, nil // It was only read.
	}
	data := &spooled{spool: newSpool(spoolDir)}
	if err := stored.finish(data); err != nil {
		data.release()
		return nil, nil, err
	}
	return data.reader(), data.release, nil
}
