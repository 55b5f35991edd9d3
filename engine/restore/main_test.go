package restore_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// jobVariable makes the test binary run one restore, as a process to signal.
const jobVariable = "RESTORE_TEST_JOB"

func TestMain(m *testing.M) {
	run := func() error { return runTests(m) }
	if job := os.Getenv(jobVariable); job != "" {
		run = func() error { return runAsChild(job) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	state, err := os.MkdirTemp("", "restore-state")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(state) }()
	if err := os.Setenv("XDG_STATE_HOME", state); err != nil {
		return err
	}
	m.Run()
	return testbed.StopShared()
}

// runAsChild prints how many messages each step of progress confirmed.
func runAsChild(encoded string) error {
	var job config.Job
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	store, err := filesystem.New(job.Storage.Path)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	observer := event.Observer{OnEvent: func(e event.Event) {
		if e.Kind == event.Confirmed {
			fmt.Println(e.Messages)
		}
	}}
	_, err = restore.Run(ctx, job, store, observer, restore.Options{})
	return err
}
