// Command soak runs seeded cycles of backup, wipe and restore on a three-node cluster under live
// traffic and faults, and accounts for every message. It knows the product only as a program.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

type options struct {
	seed          uint64
	first, cycles int
}

func main() {
	var opts options
	flag.Uint64Var(&opts.seed, "seed", rand.Uint64(), "seed of the workloads and the faults")
	flag.IntVar(&opts.cycles, "cycles", 10, "how many cycles to run")
	flag.IntVar(&opts.first, "first", 1, "the number of the first cycle, to repeat one that failed")
	flag.Parse()
	testbed.Run("soak", func(ctx context.Context, dir string) error { return run(ctx, dir, opts, os.Stdout) })
}

// run stops at the first cycle that fails, after which the cluster's state is unknown.
func run(ctx context.Context, dir string, opts options, out io.Writer) (err error) {
	fmt.Fprintln(out, "seed", opts.seed)
	r := &rig{dir: dir, struck: map[string]int{}}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.start(ctx); err != nil {
		return err
	}
	for number := opts.first; number < opts.first+opts.cycles; number++ {
		c, start := newCycle(r, opts.seed, number), time.Now()
		if err := c.run(ctx); err != nil {
			return fmt.Errorf("cycle %d: %w\n\n%s\nrepeat it with -seed %d -first %d -cycles 1", number, err, &c.log, opts.seed, number)
		}
		fmt.Fprintf(out, "cycle %3d ok in %4.1f s: backup %s; restore %s; %d messages, %d duplicates\n",
			number, time.Since(start).Seconds(), c.backupFault, c.restoreFault, c.restored, c.duplicates)
	}
	fmt.Fprintf(out, "%d cycles lost nothing. Faults that struck a running job:\n", opts.cycles)
	for _, name := range slices.Sorted(maps.Keys(r.struck)) {
		fmt.Fprintf(out, "%5d  %s\n", r.struck[name], name)
	}
	return nil
}
