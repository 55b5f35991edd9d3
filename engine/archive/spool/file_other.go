//go:build !linux

package spool

import (
	"errors"
	"os"
)

func createNameless(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func newChunk() []byte { return make([]byte, 0, chunkBytes) }

func writeDirect(*os.File, []byte, int64) error { return errors.ErrUnsupported }

func dropFromCache(*os.File) {}
