package remote

import "syscall"

// ownProcessGroup keeps the console's Ctrl-C from the executor. It would count
// as a second interrupt, which does not wait for a queue to be released safely.
func ownProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
