package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

const (
	// raceEvery is how many cycles there are to each one with a race.
	raceEvery = 4
	// spareID is a copy of the backup. Of two with one date, the later id counts as
	// the newer, so a prune that keeps one backup wants to delete the original.
	spareID = "spare"
)

// A race takes the place of a restore's fault: two machines restore the backup into
// one target, and a third prunes it.
type race struct {
	// midway, unless it is 0, holds the restores at this share of their bytes while the prune runs.
	midway float64
	// delays are when the restores start, in units of the time that a prune's preview
	// takes. So either side may come first, however fast the machine is.
	delays [2]float64

	// finished counts the restores that succeeded, and skipped means that the prune found the backup in use.
	finished int
	skipped  bool
}

func drawRace(random *rand.Rand) *race {
	first := 2 * random.Float64()
	return &race{midway: pick(random, 0, 0, 0.1+random.Float64()/2), delays: [2]float64{first, first + random.Float64()/2}}
}

// run leaves the target restored once, from the spare if the prune came first.
func (r *race) run(ctx context.Context, x *executor, restore job, b *backup) error {
	if err := copyBackup(ctx, x.rig, b.folder+"/"+b.manifest.ID+"/", b.folder+"/"+spareID+"/"); err != nil {
		return fmt.Errorf("copy the backup: %w", err)
	}
	if err := r.runRacers(ctx, x, restore, b); err != nil || r.finished > 0 {
		return err
	}
	if r.skipped {
		return errors.New("the prune left the backup, and yet both restores failed")
	}
	var vhosts []struct{ Name string }
	if err := x.rig.broker().Call(ctx, http.MethodGet, testbed.Path("vhosts"), nil, &vhosts); err != nil {
		return err
	}
	if slices.Contains(vhosts, struct{ Name string }{b.vhost}) {
		return errors.New("both restores failed, after one had written to the target")
	}
	restore.settings["backup_id"] = spareID
	_, err := x.output(ctx, restore.settings, restore.verb)
	return err
}

func (r *race) runRacers(ctx context.Context, x *executor, restore job, b *backup) error {
	ctx, cancel := context.WithTimeout(ctx, hangLimit)
	defer cancel()
	machines := make([]*executor, 3)
	for i := range machines {
		machines[i] = &executor{rig: x.rig, dir: filepath.Join(x.dir, fmt.Sprint("machine-", i))}
		if err := os.Mkdir(machines[i].dir, 0o700); err != nil {
			return err
		}
	}
	began := time.Now()
	if _, err := machines[2].output(ctx, testbed.Settings{"storage": x.rig.storageSettings(b.folder)}, "prune", "--keep-last", "1"); err != nil {
		return fmt.Errorf("preview the prune: %w", err)
	}
	unit, link := float64(time.Since(began)), x.rig.links[amqpLink]
	if r.midway > 0 {
		link.StallAfter(proxy.ToServer, int64(r.midway*float64(restore.bytesOver(amqpLink))))
	}

	var restores sync.WaitGroup
	failures := make([]error, 2)
	for i, delay := range r.delays {
		restores.Go(func() {
			time.Sleep(time.Duration(delay * unit))
			_, failures[i] = machines[i].output(ctx, restore.settings, restore.verb)
		})
	}
	restoring, ended := context.WithCancel(ctx)
	go func() { restores.Wait(); ended() }()

	held := r.midway > 0 && awaitStall(restoring, link)
	err := r.prune(ctx, machines[2], b)
	x.rig.healLinks()
	restores.Wait()

	for i, machine := range machines {
		fmt.Fprintf(&x.log, "--- machine %d of the race\n%s", i, &machine.log)
	}
	r.finished = len(slices.DeleteFunc(failures, func(err error) bool { return err != nil }))
	if err == nil && held && !r.skipped {
		err = errors.New("the prune did not find the backup in use, although a restore was publishing")
	}
	return errors.Join(err, ctx.Err())
}

// prune checks that a backup which is reported as in use is still there.
func (r *race) prune(ctx context.Context, x *executor, b *backup) error {
	settings := testbed.Settings{"storage": x.rig.storageSettings(b.folder)}
	text, err := x.output(ctx, settings, "prune", "--keep-last", "1", "--apply", "--format", "json")
	if err != nil {
		return fmt.Errorf("prune: %w", err)
	}
	type kept struct {
		ID   string `json:"backup_id"`
		Code string `json:"code"`
	}
	var result struct {
		Deleted []string
		Kept    []kept
	}
	if err := json.Unmarshal(text, &result); err != nil {
		return err
	}
	if r.skipped = slices.Contains(result.Kept, kept{b.manifest.ID, "in_use"}); r.skipped {
		settings["backup_id"] = b.manifest.ID
		if _, err := x.output(ctx, settings, "validate"); err != nil {
			return fmt.Errorf("validate the backup that was in use: %w", err)
		}
	} else if !slices.Contains(result.Deleted, b.manifest.ID) {
		return fmt.Errorf("the prune neither deleted the backup nor found it in use: %+v", result)
	}
	return nil
}

func copyBackup(ctx context.Context, r *rig, from, to string) error {
	client := s3bed.Client(r.minio)
	for pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: &r.bucket, Prefix: &from}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, object := range page.Contents {
			source := url.URL{Path: r.bucket + "/" + *object.Key}
			input := &s3.CopyObjectInput{Bucket: &r.bucket, CopySource: new(source.EscapedPath()), Key: new(to + strings.TrimPrefix(*object.Key, from))}
			if _, err := client.CopyObject(ctx, input); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *race) String() string {
	switch {
	case r.finished == 0:
		return "raced by a prune that came first"
	case r.skipped:
		return "raced by another, and by a prune that skipped the backup"
	default:
		return "raced by another, and by a prune that came last"
	}
}
