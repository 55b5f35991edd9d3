package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	// journalLimit ends a round in which the job never recovers.
	journalLimit = 30 * time.Minute
	// calm is how long the job runs undisturbed before each fault, and after the last.
	calm = 5 * time.Second
)

// A journalRound runs one journal beside live traffic, through a series of faults, and restores all that it has.
type journalRound struct {
	rig    *rig
	random *rand.Rand
	job    *journalJob
	feeds  []*feed
	out    io.Writer
	// struck has the faults so far, in order.
	struck []struckFault
}

func newJournalRound(x *executor, random *rand.Rand, number int, out io.Writer) *journalRound {
	vhost := fmt.Sprint("journal-", number)
	r := &journalRound{rig: x.rig, random: random, job: &journalJob{executor: x, vhost: vhost}, out: out}
	add := func(name, queueType string, node int) {
		r.feeds = append(r.feeds, &feed{queue: &queue{
			broker: x.rig.cluster.Nodes[node].Broker, vhost: vhost, name: name, queueType: queueType, size: journaledSize, salt: random.Uint64(),
		}})
	}
	add("quorum", testbed.Quorum, jobNode)
	add("classic", testbed.Classic, jobNode)
	// This queue goes down while the job can still see it.
	add("remote", testbed.Classic, otherNode)
	return r
}

func (r *journalRound) run(ctx context.Context, faults []journalFault) error {
	ctx, cancel := context.WithTimeout(ctx, journalLimit)
	defer cancel()
	if err := r.rig.createVHost(ctx, r.job.vhost); err != nil {
		return err
	}
	if err := r.eachFeed(func(f *feed) error { return f.create(ctx) }); err != nil {
		return err
	}
	if err := r.job.start(ctx); err != nil {
		return err
	}
	window, err := r.record(ctx, faults)
	if err != nil {
		r.job.kill()
		return err
	}
	if err := r.job.stop(); err != nil {
		return err
	}
	return r.check(ctx, window)
}

// record returns the span of the traffic, once the journal has all of it.
func (r *journalRound) record(ctx context.Context, faults []journalFault) (window span, err error) {
	if err := r.job.awaitCounted(ctx, time.Now()); err != nil {
		return window, err
	}
	window.First = time.Now().UnixMilli()
	var clients []*application
	for _, f := range r.feeds {
		clients = append(clients, f.start(ctx, r.rig.cluster.Nodes[jobNode], r.rig.cluster.Nodes[otherNode]))
	}
	err = r.meetFaults(ctx, faults)
	for _, a := range clients {
		a.stop()
	}
	if window.Last = time.Now().UnixMilli(); err != nil {
		return window, err
	}
	return window, r.job.awaitCounted(ctx, time.Now())
}

func (r *journalRound) meetFaults(ctx context.Context, faults []journalFault) error {
	for _, f := range faults {
		if err := pause(ctx, calm); err != nil {
			return err
		}
		began := time.Now()
		err := f.strike(r, ctx)
		if err == nil {
			err = r.job.awaitCounted(ctx, time.Now())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		r.struck = append(r.struck, struckFault{journalFault: f, span: span{began.UnixMilli(), time.Now().UnixMilli()}})
		fmt.Fprintf(r.out, "%22s: %s, from %s, and recovered after %.0f s\n", "journal", f.name, began.Format(time.TimeOnly), time.Since(began).Seconds())
	}
	return pause(ctx, calm)
}

// check restores the window into another vhost, and accounts for each queue there.
func (r *journalRound) check(ctx context.Context, window span) error {
	restored := r.job.vhost + "-restored"
	journal, err := r.job.read(ctx)
	if err != nil {
		return err
	}
	if err := r.job.restore(ctx, window, restored); err != nil {
		return err
	}
	var errs []error
	for _, f := range r.feeds {
		target := *f.queue
		target.vhost = restored
		got, err := target.drain(ctx)
		if err != nil {
			return err
		}
		report, err := accountForJournal(f.sent, got, journal[target.name].Gaps, r.struck)
		fmt.Fprintf(r.out, "%22s: %s\n", target.name+" queue", report)
		if err != nil {
			errs = append(errs, fmt.Errorf("the journal of the %s queue: %w", target.name, err))
		}
	}
	for _, vhost := range []string{r.job.vhost, restored} {
		errs = append(errs, r.rig.broker().Call(ctx, http.MethodDelete, testbed.Path("vhosts", vhost), nil, nil))
	}
	return errors.Join(errs...)
}

func (r *journalRound) eachFeed(act func(*feed) error) error {
	var group errgroup.Group
	for _, f := range r.feeds {
		group.Go(func() error { return act(f) })
	}
	return group.Wait()
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
