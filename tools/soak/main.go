// Command soak runs seeded cycles of backup, wipe and restore on a three-node cluster under live
// traffic and faults, and accounts for every message. It knows the product only as a program.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// cycleLimit ends a cycle in which the checker itself waits in vain.
const cycleLimit = 10 * time.Minute

type options struct {
	seed          uint64
	first, cycles int
	journals      int
	journalFaults *regexp.Regexp
}

func main() {
	opts := options{journalFaults: new(regexp.Regexp)}
	flag.Uint64Var(&opts.seed, "seed", rand.Uint64(), "seed of the workloads and the faults")
	flag.IntVar(&opts.cycles, "cycles", 10, "how many cycles to run")
	flag.IntVar(&opts.first, "first", 1, "the number of the first cycle, to repeat one that failed")
	flag.IntVar(&opts.journals, "journals", 1, "how many journals to run after the cycles")
	flag.TextVar(opts.journalFaults, "journal-faults", regexp.MustCompile("."), "give each journal only the faults that match this `pattern`")
	flag.Parse()
	testbed.Run("soak", func(ctx context.Context, dir string) error { return run(ctx, dir, opts, os.Stdout) })
}

// run stops at the first cycle that fails, after which the cluster's state is unknown.
func run(ctx context.Context, dir string, opts options, out io.Writer) (err error) {
	fmt.Fprintln(out, "seed", opts.seed)
	s := &soak{options: opts, rig: &rig{}, summary: newSummary(), dir: dir, out: out}
	defer func() { err = errors.Join(err, s.rig.close()) }()
	if err := s.rig.start(ctx); err != nil {
		return err
	}
	for number := opts.first; number < opts.first+opts.cycles; number++ {
		if err := s.runCycle(ctx, number); err != nil {
			return fmt.Errorf("cycle %d: %w", number, err)
		}
	}
	if opts.cycles > 0 {
		fmt.Fprintf(out, "%d cycles lost nothing.\n", opts.cycles)
		if err := errors.Join(s.summary.print(out), s.summary.checkShares()); err != nil {
			return err
		}
	}
	for number := 1; number <= opts.journals; number++ {
		if err := s.runJournal(ctx, number); err != nil {
			return fmt.Errorf("journal %d: %w", number, err)
		}
	}
	return nil
}

// A soak is what lasts from one cycle to the next.
type soak struct {
	options options
	rig     *rig
	parked  *parkedQueue
	summary *summary
	dir     string
	out     io.Writer
}

func (s *soak) runCycle(ctx context.Context, number int) error {
	ctx, cancel := context.WithTimeout(ctx, cycleLimit)
	defer cancel()
	x, start := &executor{rig: s.rig, dir: filepath.Join(s.dir, fmt.Sprint(number))}, time.Now()
	if err := os.Mkdir(x.dir, 0o700); err != nil {
		return err
	}
	explain := func(err error, from int) error {
		return fmt.Errorf("%w\n\n%s\nrepeat it with -seed %d -first %d -cycles %d", err, &x.log, s.options.seed, from, number-from+1)
	}
	random := rand.New(rand.NewPCG(s.options.seed, uint64(number)))
	c := newCycle(x, random, number)
	if err := c.run(ctx); err != nil {
		return explain(err, number)
	}
	if err := s.backUpParked(ctx, x, random, number); err != nil {
		return explain(err, max(s.options.first, number-(number-1)%parkedLifetime))
	}
	c.addTo(s.summary)
	s.parked.addTo(s.summary)
	fmt.Fprintf(s.out, "cycle %3d ok in %4.1f s: %s\n%22s: %s\n", number, time.Since(start).Seconds(), c, "parked queue", s.parked)
	if number%drainEvery == 0 {
		d := drawDrain(s.rig, random, number)
		if err := d.run(ctx, x); err != nil {
			return explain(err, number)
		}
		s.summary.drains.add(d.outcome, d.moved, d.backup.fault.conditions())
		fmt.Fprintf(s.out, "%22s: %s\n", "drain", d)
	}
	return os.RemoveAll(x.dir)
}

func (s *soak) runJournal(ctx context.Context, number int) error {
	x, start := &executor{rig: s.rig, dir: filepath.Join(s.dir, fmt.Sprint("journal-", number))}, time.Now()
	if err := os.Mkdir(x.dir, 0o700); err != nil {
		return err
	}
	opts := s.options
	random := rand.New(rand.NewPCG(opts.seed, uint64(number)))
	faults, err := drawJournalFaults(random, opts.journalFaults)
	if err != nil {
		return err
	}
	if err := newJournalRound(x, random, number, s.out).run(ctx, faults); err != nil {
		return fmt.Errorf("%w\n\n%s\nrepeat it with -seed %d -cycles 0 -journals %d -journal-faults %q", err, &x.log, opts.seed, number, opts.journalFaults)
	}
	fmt.Fprintf(s.out, "journal %d ok in %.0f s\n", number, time.Since(start).Seconds())
	return os.RemoveAll(x.dir)
}

func (s *soak) backUpParked(ctx context.Context, x *executor, random *rand.Rand, number int) (err error) {
	if s.parked == nil || number%parkedLifetime == 1 {
		if s.parked, err = createParkedQueue(ctx, s.rig, random, number); err != nil {
			return err
		}
	}
	if err := s.parked.backUp(ctx, x, random, number); err != nil {
		return fmt.Errorf("%w (%s)", err, &s.parked.limit)
	}
	if number%parkedLifetime == 0 || number == s.options.first+s.options.cycles-1 {
		return s.parked.retire(ctx)
	}
	return nil
}
