// Command bench times the built executor and provider against bare clients on one fresh broker,
// and prints the ratios as a Markdown table.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

type options struct {
	pattern *regexp.Regexp
	scale   float64
	repeats int
	seed    uint64
}

func main() {
	helpIfAsked()
	log.SetOutput(io.Discard) // The stream client logs errors when it closes in good order.

	opts := options{pattern: new(regexp.Regexp)}
	flag.TextVar(opts.pattern, "run", regexp.MustCompile("."), "measure only the rows that match this `pattern`")
	flag.Float64Var(&opts.scale, "scale", 1, "multiply the numbers of messages and queues by this")
	flag.IntVar(&opts.repeats, "count", 3, "report the median of this many runs")
	flag.Uint64Var(&opts.seed, "seed", rand.Uint64(), "seed of the message bodies")
	flag.BoolFunc("quick", "the same as -scale 0.2 -count 1", func(string) error {
		opts.scale, opts.repeats = 0.2, 1
		return nil
	})
	list := flag.Bool("list", false, "print the names of the rows, and measure nothing")
	flag.Parse()

	testbed.Run("bench", func(ctx context.Context, dir string) error {
		if !*list {
			return run(ctx, dir, opts, os.Stdout, os.Stderr)
		}
		for _, r := range selectRows(opts.pattern) {
			fmt.Println(r.name)
		}
		return nil
	})
}

func selectRows(pattern *regexp.Regexp) []row {
	var rows []row
	for _, s := range scenarios() {
		rows = append(rows, s.rows...)
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !pattern.MatchString(r.name) })
}

// run goes on after a scenario fails, so that one fault does not cost the other figures.
func run(ctx context.Context, dir string, opts options, out, progress io.Writer) error {
	rows := selectRows(opts.pattern)
	switch {
	case len(rows) == 0:
		return fmt.Errorf("no row matches %s: -list prints their names", opts.pattern)
	case opts.scale <= 0 || opts.repeats < 1:
		return errors.New("-scale and -count must be above zero")
	}
	node, err := testbed.StartBroker(ctx, testbed.Options{Config: []string{fmt.Sprint("max_message_size = ", 2*hugeSize)}})
	if err != nil {
		return err
	}
	if err := awaitMetrics(ctx, node.Broker); err != nil {
		return errors.Join(err, node.Close())
	}
	b := &bench{options: opts, broker: node, root: dir, rows: rows, samples: results{}, progress: progress}
	var errs []error
	for _, s := range scenarios() {
		if ctx.Err() == nil && b.needs(s.name+"/") {
			errs = append(errs, b.try(ctx, s))
		}
	}
	fmt.Fprintf(out, "RabbitMQ %s on %s/%s with %d cores. Scale %g, median of %d, seed %d.\n\n",
		node.Version, runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), opts.scale, opts.repeats, opts.seed)
	writeTable(out, rows, b.samples)
	return errors.Join(append(errs, node.Close(), ctx.Err())...)
}

// awaitMetrics waits for a new node's first report. Until then a large backup waits to learn its memory limit.
func awaitMetrics(ctx context.Context, broker *testbed.Broker) error {
	return testbed.Poll(ctx, func(ctx context.Context) error {
		var nodes []struct {
			MemoryLimit int64 `json:"mem_limit"`
		}
		err := broker.Call(ctx, http.MethodGet, testbed.Path("nodes"), nil, &nodes)
		if err == nil && (len(nodes) == 0 || nodes[0].MemoryLimit == 0) {
			err = errors.New("the node has not reported its memory limit")
		}
		return err
	})
}
