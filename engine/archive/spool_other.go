//go:build !linux

package archive

import (
	"errors"
	"os"
)

func createNameless(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func newPiece() []byte { return make([]byte, 0, pieceBytes) }

func writeDirect(*os.File, []byte, int64) error { return errors.ErrUnsupported }

func dropFromCache(*os.File) {}
