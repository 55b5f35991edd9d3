package archive

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"
)

var errChanged = errors.New("the file has changed since it was verified")

// inPlace reads a file a second time, which spares a copy in the spool. The
// file may change in between, so each piece must match a tag that the first
// reading made under a random key: that is several times faster than SHA-256.
type inPlace struct {
	file   io.ReaderAt
	tagger cipher.AEAD
	pieces []piece

	offset int64
	buffer *[readBufferBytes]byte
	unread []byte
}

type piece struct {
	size int
	tag  []byte
}

func newInPlace(file io.ReaderAt) (*inPlace, error) {
	key := make([]byte, aes.BlockSize)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	tagger, err := cipher.NewGCMWithRandomNonce(block)
	return &inPlace{file: file, tagger: tagger, buffer: new([readBufferBytes]byte)}, err
}

// Write takes the first reading, in pieces of at most readBufferBytes.
func (f *inPlace) Write(p []byte) (int, error) {
	f.pieces = append(f.pieces, piece{size: len(p), tag: f.tagger.Seal(nil, nil, nil, p)})
	return len(p), nil
}

func (f *inPlace) Read(p []byte) (int, error) {
	if len(f.unread) == 0 {
		if len(f.pieces) == 0 {
			return 0, io.EOF
		}
		data := f.buffer[:f.pieces[0].size]
		n, err := f.file.ReadAt(data, f.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if _, err := f.tagger.Open(nil, nil, f.pieces[0].tag, data[:n]); err != nil {
			return 0, errChanged
		}
		f.unread, f.pieces, f.offset = data, f.pieces[1:], f.offset+int64(n)
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}
