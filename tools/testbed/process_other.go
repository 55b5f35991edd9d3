//go:build !linux

package testbed

import "syscall"

// dieWithParent asks for nothing: only Linux can end a child when its parent is killed.
func dieWithParent() *syscall.SysProcAttr { return nil }

// confineListeners asks for nothing: only Linux can bind a socket to the loopback device.
const confineListeners = ""
