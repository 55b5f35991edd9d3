package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

const journalID = "live"

// A journalJob is the continuous backup that journals a vhost's queues, with default intervals.
type journalJob struct {
	executor *executor
	vhost    string

	cmd *exec.Cmd
	// running ends when the process does.
	running context.Context
}

// A journaledQueue is what the manifests say of one queue's journal.
type journaledQueue struct {
	Name         string `json:"name"`
	CountedUntil int64  `json:"counted_until"`
	Gaps         []gap  `json:"gaps"`
}

func (j *journalJob) start(ctx context.Context) error {
	x := j.executor
	b := backup{vhost: j.vhost, folder: j.vhost, id: journalID, tuning: testbed.Settings{
		"stop_at_current_depth": false, "journal": testbed.Settings{"queues": []string{"*"}, "max_bytes": companionBytes},
	}}
	cmd, err := testbed.ExecutorCommand(ctx, x.dir, b.settings(x.rig), "backup")
	if err != nil {
		return err
	}
	fmt.Fprintln(&x.log, "--- journal")
	cmd.Stdout, cmd.Stderr = &x.log, &x.log
	if err := cmd.Start(); err != nil {
		return err
	}
	running, ended := context.WithCancelCause(context.WithoutCancel(ctx))
	j.cmd, j.running = cmd, running
	go func() {
		_ = cmd.Wait() // Its state is the cause.
		ended(fmt.Errorf("the job ended with %s", cmd.ProcessState))
	}()
	return nil
}

func (j *journalJob) kill() {
	_ = j.cmd.Process.Kill() // It fails only if the job has already ended.
	<-j.running.Done()
}

func (j *journalJob) stop() error {
	if err := j.cmd.Process.Signal(os.Interrupt); err != nil {
		return errors.Join(err, context.Cause(j.running))
	}
	defer time.AfterFunc(hangLimit, j.kill).Stop()
	<-j.running.Done()
	if _, finished := exitCodes[j.cmd.ProcessState.ExitCode()]; !finished {
		return fmt.Errorf("when it was stopped, %w", context.Cause(j.running))
	}
	return nil
}

// awaitCounted waits until the journal claims to have, or to have reported, all that arrived before a time.
func (j *journalJob) awaitCounted(ctx context.Context, until time.Time) error {
	limited, cancel := context.WithTimeout(j.running, hangLimit)
	defer cancel()
	return testbed.Poll(limited, func(context.Context) error {
		queues, err := j.read(ctx)
		if err == nil && len(queues) == 0 {
			return errors.New("there is no journal")
		}
		for _, q := range queues {
			if q.CountedUntil < until.UnixMilli() {
				return fmt.Errorf("the journal of %s is counted only until %s", q.Name, clockTime(q.CountedUntil))
			}
		}
		return err
	})
}

// read returns each queue's entry in the last cycle, with the gaps of all cycles.
func (j *journalJob) read(ctx context.Context) (map[string]journaledQueue, error) {
	r, queues := j.executor.rig, map[string]journaledQueue{}
	for id := journalID; id != ""; {
		text, err := s3bed.Get(ctx, s3bed.Client(r.minio), r.bucket, j.vhost+"/"+id+"/manifest.json")
		if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
			break
		}
		var cycle struct {
			ContinuedAs string `json:"continued_as"`
			Journal     struct {
				Queues []journaledQueue `json:"queues"`
			} `json:"journal"`
		}
		if err == nil {
			err = json.Unmarshal(text, &cycle)
		}
		if err != nil {
			return nil, err
		}
		for _, q := range cycle.Journal.Queues {
			q.Gaps = append(queues[q.Name].Gaps, q.Gaps...)
			queues[q.Name] = q
		}
		id = cycle.ContinuedAs
	}
	return queues, nil
}

func (j *journalJob) restore(ctx context.Context, window span, vhost string) error {
	x := j.executor
	_, err := x.output(ctx, testbed.Settings{
		"mode": "restore", "backup_id": journalID, "target": x.rig.brokerSettings(administrator, "/"), "storage": x.rig.storageSettings(j.vhost),
		"restore": testbed.Settings{
			"time_field": "arrived_at", "time_window_start": window.First, "time_window_end": window.Last,
			"vhost_mapping": map[string]string{j.vhost: vhost}, "allow_partial": true,
		},
	}, "restore")
	if err != nil {
		return fmt.Errorf("restore the journal: %w", err)
	}
	return nil
}
