//go:build unix

package provider_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// An ending is a way for an apply to be cut short.
type ending string

const (
	ctrlC      ending = "Ctrl-C"
	ctrlCTwice ending = "Ctrl-C twice"
	kill       ending = "kill"
	// killBoth takes the provider with Terraform.
	killBoth ending = "kill of both"
)

type interruption struct {
	ending
	variant variant
}

func onEachInterruption(t *testing.T, test func(*testing.T, *site, ending), cases ...interruption) {
	t.Helper()
	for _, c := range cases {
		t.Run(string(c.ending)+" "+c.variant.String(), func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, c.variant), c.ending)
		})
	}
}

type process struct{ pid, parent, command string }

// processes lists those that are alive.
func (s *site) processes() (all []process) {
	s.t.Helper()
	output, err := exec.CommandContext(s.t.Context(), "ps", "-A", "-ww", "-o", "pid=,ppid=,stat=,args=").Output()
	s.must(err)
	for line := range strings.Lines(string(output)) {
		if f := strings.Fields(line); !strings.HasPrefix(f[2], "Z") {
			all = append(all, process{pid: f[0], parent: f[1], command: strings.Join(f[3:], " ")})
		}
	}
	return all
}

func descendants(all []process, pid string) (found []process) {
	for _, p := range all {
		if p.parent == pid {
			found = append(append(found, p), descendants(all, p.pid)...)
		}
	}
	return found
}

func (s *site) logged(text string) error {
	if log, _ := os.ReadFile(filepath.Join(s.Dir, "log")); !bytes.Contains(log, []byte(text)) {
		return fmt.Errorf("%q has not been logged", text)
	}
	return nil
}

func (s *site) usesExecutor() bool {
	return slices.ContainsFunc(s.Env, func(v string) bool { return strings.HasPrefix(v, "RABBITMQBACKUP_EXECUTOR_PATH=") })
}

// interrupt starts an apply, ends it once it is under way, calls ended, and waits
// until all that the apply started has exited.
func (s *site) interrupt(how ending, underWay func() error, ended func()) {
	s.t.Helper()
	var output bytes.Buffer
	cmd := s.Command(s.t.Context(), "apply", "-json", "-auto-approve")
	cmd.Env = append(slices.Clone(cmd.Env), "TF_LOG_PROVIDER=INFO", "TF_LOG_PATH="+filepath.Join(s.Dir, "log"))
	cmd.Stdout, cmd.SysProcAttr = &output, &syscall.SysProcAttr{Setpgid: true}
	s.must(cmd.Start())
	testbed.Eventually(s.t, underWay)

	started := descendants(s.processes(), fmt.Sprint(cmd.Process.Pid))
	isExecutor := func(p process) bool { return strings.HasSuffix(p.command, "rabbitmq-backup serve") }
	if len(started) == 0 || slices.ContainsFunc(started, isExecutor) != s.usesExecutor() || strings.Contains(fmt.Sprint(started), testbed.Password) {
		s.t.Errorf("unexpected processes or arguments: %v", started)
	}

	switch how {
	case ctrlC, ctrlCTwice:
		// A terminal interrupts the whole process group.
		s.must(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
		testbed.Eventually(s.t, func() error { return s.logged("stopping the job") })
	case kill:
		s.must(cmd.Process.Kill())
	case killBoth:
		s.must(syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	}
	wait := sync.OnceValue(cmd.Wait)
	if how == ctrlCTwice {
		// Terraform must exit while the job is still stuck.
		s.must(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
		_ = wait() // It is checked below.
	}
	ended()
	if err := wait(); err == nil {
		s.t.Fatalf("the apply was not cut short:\n%s", output.String())
	}
	testbed.Eventually(s.t, func() error {
		for _, p := range s.processes() {
			if slices.ContainsFunc(started, func(q process) bool { return q.pid == p.pid && q.command == p.command }) {
				return fmt.Errorf("still running: %v", p)
			}
		}
		return nil
	})
}

func TestAnInterruptedRestoreResumes(t *testing.T) {
	t.Parallel()
	const messages = 1000
	onEachInterruption(t, func(t *testing.T, s *site, how ending) {
		t.Helper()
		s.fill("orders", testbed.Classic, messages)
		s.target = testbed.Target(t).NamedVHost(t, s.source.Name)
		s.target.Declare(t, "orders", testbed.Classic, nil)
		s.configure(backupBlock(), restoreBlock(fromBackup, "rate_limit_messages_per_sec = 10"))
		s.interrupt(how, func() error {
			if s.target.Depth(t, "orders") == 0 {
				return errors.New("nothing has been restored yet")
			}
			return nil
		}, func() {})
		if s.attributes(theRestore) != nil {
			t.Error("the unfinished restore is in the state")
		}

		s.moveMachine()
		s.configure(backupBlock(), restoreBlock(fromBackup))
		s.apply().plans("create " + theRestore).warns("will resume")
		s.target.DrainInOrder(t, "orders", messages)
	}, interruption{ctrlC, terraform}, interruption{ctrlC, openTofuRemote}, interruption{kill, oldTerraform},
		interruption{killBoth, terraformRemote})
}

func TestAnInterruptedBackupLeavesTheSourceWholeAndResumes(t *testing.T) {
	t.Parallel()
	const messages, size = 400, 4 << 10
	onEachInterruption(t, func(t *testing.T, s *site, how ending) {
		t.Helper()
		s.fill("early", testbed.Classic, 5)
		for _, queue := range []string{"held", "last"} {
			s.source.Declare(t, queue, testbed.Quorum, nil)
			s.source.Publish(t, "", queue, messages, testbed.Numbered(0, size))
		}
		slow := proxy.New(t, s.source.Broker.AMQPPort)
		slow.StallAfter(proxy.ToClient, messages*size/2)
		s.set("SOURCE_AMQP_URL", s.source.URLVia(slow.Port()))

		s.configure(backupBlock(namedFirst, "max_concurrent_queues = 1"))
		s.interrupt(how, func() error {
			if !slow.Stalled() {
				return errors.New("the second queue is not held yet")
			}
			return s.logged("queues finished: 1")
		}, func() {
			// The held queue can be read to its end, but a job that went on could not finish.
			slow.Heal()
			slow.StallAfter(proxy.ToClient, messages*size)
		})
		s.stores()
		slow.Heal()
		s.source.WaitDepth(t, "held", messages)

		// A queue that was finished is not read again, so it lacks this message.
		s.source.Publish(t, "", "early", 1, testbed.Numbered(5, 0))
		// With no executor to read on, the second Ctrl-C kills the job: its checkpoint
		// is not copied to storage, and the queue can be rotated.
		killed := how == ctrlCTwice && !s.usesExecutor()
		if !killed {
			s.moveMachine()
		}
		s.apply().plans("create " + theBackup)
		s.has(theBackup, fmt.Sprintf(`{"status": "complete", "total_messages": %d}`, 5+2*messages))
		held := testbed.Numbers(s.source.Drain(t, "held", messages))
		if killed {
			slices.Sort(held)
		}
		for i, number := range held {
			if number != i {
				t.Fatalf("the source has message %d in place %d", number, i)
			}
		}
	}, interruption{ctrlC, oldTerraformRemote}, interruption{ctrlC, openTofu}, interruption{kill, terraform}, interruption{kill, openTofuRemote},
		interruption{ctrlCTwice, terraform}, interruption{ctrlCTwice, oldTerraformRemote})
}

func TestTimeLimitsStopAJobThatThenResumes(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	s.fill("orders", testbed.Classic, 1000)
	s.takeBackup()

	s.configure(restoreBlock(namedFirst, "rate_limit_messages_per_sec = 10", `timeouts = { create = "2s" }`))
	s.apply().fails("Restore failed", "timed out after 2s (timeouts.create)")
	s.configure(restoreBlock(namedFirst, "rate_limit_messages_per_sec = 1", `timeouts = { no_progress = "200ms" }`))
	s.apply().fails("Restore failed", "no progress for 200ms")
	s.configure(restoreBlock(namedFirst))
	s.apply().succeeds()
	s.target.DrainInOrder(t, "orders", 1000)

	silent := proxy.New(t, s.source.Broker.AMQPPort)
	silent.Stall()
	s.set("SOURCE_AMQP_URL", s.source.URLVia(silent.Port()))
	s.configure(backupBlock(`timeouts = { read = "300ms" }`))
	s.plan().fails("timed out after 300ms (timeouts.read)")
}

func TestAnIncompatibleExecutorIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := newBareSite(t, oldTerraform, t.TempDir())
	executor := filepath.Join(t.TempDir(), "rabbitmq-backup")
	s.must(os.WriteFile(executor, []byte("#!/bin/sh\necho '{\"protocol\":99,\"version\":\"7.0.0\"}'\nexec cat\n"), 0o700))
	s.set("EXECUTOR_PATH", executor)
	s.configure(block(`data "rabbitmqbackup_backups" "it"`))
	s.plan().fails(executor, "not compatible", "version 7.0.0")
}
