package segment

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Source reads the objects of one backup.
type Source struct {
	Folder folder.Folder
	Keys   Keyring
}

// Open returns only once all of a segment has matched its checksum. A segment that is
// not a local file is downloaded to the spool. The caller closes the reader.
func (s Source) Open(ctx context.Context, segment manifest.Segment, spoolDir string) (*Reader, error) {
	stored, err := s.Folder.Open(ctx, segment.Object)
	if err != nil {
		return nil, err
	}
	verified, release, err := download(stored, segment.SizeBytes, spoolDir)
	var reader *Reader
	if err == nil {
		reader, err = s.Keys.newReader(segment, verified)
	}
	if err != nil {
		release()
		return nil, err
	}
	reader.cleanup = append(reader.cleanup, release)
	return reader, nil
}

// download reads and closes stored, and returns its bytes again. The caller
// calls release when it has finished reading, and also after an error.
func download(stored *folder.Verifier, size int64, spoolDir string) (_ io.Reader, release func(), _ error) {
	if file, isFile := stored.Body.(io.ReaderAt); isFile && size > spool.SmallBytes {
		again, err := newRereader(file)
		if err == nil {
			_, err = storage.CopyAll(again, stored)
		}
		return again, func() { _ = stored.Body.Close() }, err // The file was only read.
	}
	buffer := spool.New(spoolDir, nil).NewBuffer()
	_, err := storage.CopyAll(buffer, stored)
	return buffer.Reader(), buffer.Release, errors.Join(err, stored.Body.Close())
}

// CheckRecords returns nil if a segment matches its checksum, and has as many records as the manifest says.
func (s Source) CheckRecords(ctx context.Context, segment manifest.Segment) error {
	return s.Folder.Verify(ctx, segment.Object, func(stored io.Reader) error { return s.Keys.countRecords(segment, stored) })
}

var errChanged = errors.New("the file has changed since it was verified")

// rereader reads a verified file a second time, which saves a copy in the spool. The
// file may change in between, so each chunk must match a tag that the first
// reading made under a random key: that is several times faster than SHA-256.
type rereader struct {
	file   io.ReaderAt
	tagger cipher.AEAD
	chunks []chunk

	offset int64
	buffer *[storage.BufferBytes]byte
	unread []byte
}

type chunk struct {
	size int
	tag  []byte
}

func newRereader(file io.ReaderAt) (*rereader, error) {
	key := make([]byte, aes.BlockSize)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	tagger, err := cipher.NewGCMWithRandomNonce(block)
	return &rereader{file: file, tagger: tagger, buffer: new([storage.BufferBytes]byte)}, err
}

// Write takes the first reading, in chunks of at most storage.BufferBytes.
func (f *rereader) Write(p []byte) (int, error) {
	f.chunks = append(f.chunks, chunk{size: len(p), tag: f.tagger.Seal(nil, nil, nil, p)})
	return len(p), nil
}

func (f *rereader) Read(p []byte) (int, error) {
	if len(f.unread) == 0 {
		if len(f.chunks) == 0 {
			return 0, io.EOF
		}
		data := f.buffer[:f.chunks[0].size]
		n, err := f.file.ReadAt(data, f.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if _, err := f.tagger.Open(nil, nil, f.chunks[0].tag, data[:n]); err != nil {
			return 0, errChanged
		}
		f.unread, f.chunks, f.offset = data, f.chunks[1:], f.offset+int64(n)
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}
