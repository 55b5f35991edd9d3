package transfer

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const progressInterval = 10 * time.Second

// progress logs how far one pass over a list of objects is.
type progress struct {
	log            *slog.Logger
	verb           string
	objects, bytes atomic.Int64
	cancel         context.CancelFunc
	logging        sync.WaitGroup
}

// startProgress logs a line at intervals, until stop is called.
func startProgress(ctx context.Context, log *slog.Logger, verb string, objects []manifest.Object) *progress {
	p, total := &progress{log: log, verb: verb}, amountOf(objects)
	ctx, p.cancel = context.WithCancel(ctx)
	p.logging.Go(func() {
		for wait.For(ctx, progressInterval) == nil {
			log.InfoContext(ctx, fmt.Sprintf("%s %s of %s, %s of %s", verb,
				terminal.Number(p.objects.Load()), terminal.Count(total.Objects, "object"), terminal.Size(p.bytes.Load()), terminal.Size(total.Bytes)))
		}
	})
	return p
}

func (p *progress) add(ctx context.Context, object manifest.Object) {
	p.objects.Add(1)
	p.bytes.Add(object.SizeBytes)
	p.log.DebugContext(ctx, p.verb+" an object", "key", object.Key, "bytes", object.SizeBytes)
}

func (p *progress) stop() {
	p.cancel()
	p.logging.Wait()
}
