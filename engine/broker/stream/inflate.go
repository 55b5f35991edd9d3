package stream

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// maxInflatedSize bounds one sub-batch. Recent brokers refuse larger sub-batches too.
const maxInflatedSize = 64 << 20

// compression is a sub-batch's codec. Each is in its framed form.
type compression uint8

const (
	uncompressed compression = iota
	gzipCompression
	snappyCompression
	lz4Compression
	zstdCompression
)

// inflater unpacks sub-batches, reusing its decoders and its buffer.
type inflater struct {
	in  bytes.Reader
	out bytes.Buffer

	gzip   gzip.Reader
	snappy *snappy.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

// inflate returns bytes that are valid until the next call.
func (i *inflater) inflate(codec compression, packed []byte) ([]byte, error) {
	if codec == uncompressed {
		return packed, nil
	}
	i.in.Reset(packed)
	decoder, err := i.decoder(codec)
	if err != nil {
		return nil, err
	}
	i.out.Reset()
	if _, err := i.out.ReadFrom(io.LimitReader(decoder, maxInflatedSize+1)); err != nil {
		return nil, err
	}
	if i.out.Len() > maxInflatedSize {
		return nil, fmt.Errorf("its decompressed size is past the limit of %d MiB", maxInflatedSize>>20)
	}
	return i.out.Bytes(), nil
}

func (i *inflater) decoder(codec compression) (_ io.Reader, err error) {
	switch codec {
	case gzipCompression:
		return &i.gzip, i.gzip.Reset(&i.in)
	case snappyCompression:
		if i.snappy == nil {
			i.snappy = snappy.NewReader(nil)
		}
		i.snappy.Reset(&i.in)
		return i.snappy, nil
	case lz4Compression:
		if i.lz4 == nil {
			i.lz4 = lz4.NewReader(nil)
		}
		i.lz4.Reset(&i.in)
		return i.lz4, nil
	case zstdCompression:
		if i.zstd == nil {
			// With no concurrency it starts no goroutine, and so needs no Close.
			if i.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxInflatedSize)); err != nil {
				return nil, err
			}
		}
		return i.zstd, i.zstd.Reset(&i.in)
	default:
		return nil, fmt.Errorf("compression %d is none of gzip, snappy, lz4 and zstd", codec)
	}
}
