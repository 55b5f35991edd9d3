package segment

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

// MaxDocumentBytes bounds a document, such as the definitions, because it is held in memory.
const MaxDocumentBytes = 256 << 20

// PackDocument returns a document compressed and encrypted, and the extensions that say so.
func PackDocument(document []byte, to Recipients) (_ []byte, extensions string, _ error) {
	encoder, err := newZstdEncoder(zstd.SpeedDefault)
	if err != nil {
		return nil, "", err
	}
	var data bytes.Buffer
	out, err := to.encrypt(&data)
	if err != nil {
		return nil, "", err
	}
	_, err = out.Write(encoder.EncodeAll(document, nil))
	err = errors.Join(err, out.Close())
	return data.Bytes(), manifest.ZstdExtension + to.extension(), err
}

// ReadDocument writes a document to dst, which is verified only once ReadDocument returns nil.
func (s Source) ReadDocument(ctx context.Context, object manifest.Object, dst io.Writer) error {
	return s.Folder.Verify(ctx, object, func(stored io.Reader) error {
		if object.UncompressedBytes > MaxDocumentBytes {
			return object.Damaged(manifest.Malformed, "has a stated size above the limit of %d MiB", MaxDocumentBytes>>20)
		}
		plain, done, err := s.Keys.unpack(object, stored)
		if err != nil {
			return err
		}
		defer done()
		size, err := io.Copy(dst, io.LimitReader(plain, object.UncompressedBytes+1))
		switch {
		case err != nil:
			return object.Damaged(manifest.Malformed, "cannot be unpacked: %v", err)
		case size != object.UncompressedBytes:
			return object.Damaged(manifest.Malformed, "does not decompress to its stated size of %d bytes", object.UncompressedBytes)
		}
		return nil
	})
}
