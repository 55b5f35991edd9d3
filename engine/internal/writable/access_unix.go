//go:build unix

package writable

import "syscall"

func access(path string) error {
	const write = 2
	return syscall.Access(path, write)
}
