package segment

import (
	"context"
	"errors"
	"io"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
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
			err = stored.CopyTo(again)
		}
		return again, func() { _ = stored.Body.Close() }, err // The file was only read.
	}
	buffer := spool.New(spoolDir, nil).NewBuffer()
	err := errors.Join(stored.CopyTo(buffer), stored.Body.Close())
	return buffer.Reader(), buffer.Release, err
}

// CheckRecords returns nil if a segment matches its checksum, and has as many records as the manifest says.
func (s Source) CheckRecords(ctx context.Context, segment manifest.Segment) error {
	return s.Folder.Verify(ctx, segment.Object, func(stored io.Reader) error { return s.Keys.countRecords(segment, stored) })
}
