package testbed

import (
	"bytes"
	"fmt"
	"os"
	"time"
)

// CPUTime returns the processor time that the running node has used, in user and system mode. It needs Linux.
func (n *Node) CPUTime() (time.Duration, error) {
	const userField, tick = 11, 10 * time.Millisecond // The fields are counted from the end of the program's name.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.server.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	var user, system int64
	_, err = fmt.Sscan(string(fields[userField])+" "+string(fields[userField+1]), &user, &system)
	return time.Duration(user+system) * tick, err
}
