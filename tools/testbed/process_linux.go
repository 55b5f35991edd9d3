package testbed

import "syscall"

// dieWithParent also gives the child its own process group, so that Ctrl-C reaches only the
// parent, which then stops things in order.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// confineListeners binds the listeners of stream replication, which have no address setting, to
// the loopback device. Erlang evaluates it once the broker has booted.
const confineListeners = `-eval application:set_env(kernel,inet_default_listen_options,[{bind_to_device,atom_to_binary(lo)}])`
