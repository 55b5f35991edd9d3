package segment

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
)

var errChanged = errors.New("the file has changed since it was verified")

// rereader reads a verified file a second time, which saves a copy in the spool. The
// file may change in between, so each chunk must match a tag that the first
// reading made under a random key: that is several times faster than SHA-256.
type rereader struct {
	file   io.ReaderAt
	tagger cipher.AEAD
	chunks []chunk

	offset int64
	buffer *[folder.BufferBytes]byte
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
	return &rereader{file: file, tagger: tagger, buffer: new([folder.BufferBytes]byte)}, err
}

// Write takes the first reading, in chunks of at most folder.BufferBytes.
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
