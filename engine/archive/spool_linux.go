package archive

import (
	"os"

	"golang.org/x/sys/unix"
)

// createNameless makes a file that never had a name, and so may be given one.
func createNameless(dir string) (*os.File, error) {
	return os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, privateFile)
}
