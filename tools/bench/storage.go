package main

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"filippo.io/age"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// latency is added to each request to the distant bucket.
const latency = 50 * time.Millisecond

// A bucket is on MinIO, which is reached directly as near and through a slow proxy as far.
type bucket struct {
	name      string
	near, far *testbed.ObjectStore
}

func (b bucket) storage(via *testbed.ObjectStore) testbed.Settings {
	return testbed.Settings{"storage": testbed.S3Settings(via.Port, b.name)}
}

func (t *trial) withBucket(use func(bucket)) {
	t.do(func() (err error) {
		minio, err := testbed.StartMinIO(t.ctx)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, minio.Close()) }()
		slow, err := proxy.Start(t.ctx, minio.Port)
		if err != nil {
			return err
		}
		defer slow.Close()
		slow.Delay(latency)
		name, err := s3bed.CreateBucket(t.ctx, minio, false)
		if err != nil {
			return err
		}
		use(bucket{name: name, near: minio, far: &testbed.ObjectStore{Port: slow.Port()}})
		return t.err
	})
}

// storageScenario lets each restore fill the queue for the next backup, so that all are first reads.
func storageScenario() scenario {
	s := scenario{name: "storage", run: func(t *trial) {
		m := t.generate(workload{size: kib, content: jsonContent, count: 100_000})
		t.declare(testbed.Classic, deep)
		t.publish("", m, deep)
		t.withBucket(func(b bucket) {
			for range t.repeats {
				t.roundTrip("disk", m.count, nil)
				t.roundTrip("minio", m.count, b.storage(b.near))
				t.roundTrip("minio-50ms", m.count, b.storage(b.far))
				t.roundTrip("encrypted", m.count, t.encryption())
				t.clearDisk()
			}
		})
	}}
	for _, place := range []string{"minio", "minio-50ms", "encrypted"} {
		goal := atMost(1.2)
		if place == "encrypted" {
			goal = target{}
		}
		s.compare(place+"/backup", place+"/backup", duration, goal, "plain, to disk", "disk/backup")
		s.compare(place+"/restore", place+"/restore", duration, target{}, "plain, from disk", "disk/restore")
	}
	s.limitMemory(workload{size: kib}, "minio/backup", "minio/restore", "encrypted/backup", "encrypted/restore")
	return s
}

func (t *trial) roundTrip(place string, count int, settings testbed.Settings) {
	t.within(place, func() {
		b := t.backUp("backup", count, settings)
		t.delete(deep)
		t.restore(b)
		t.expectDepth(count)
	})
}

func (t *trial) encryption() (settings testbed.Settings) {
	t.do(func() error {
		key, err := age.GenerateHybridIdentity()
		if err == nil {
			settings = testbed.Settings{"encryption": testbed.Settings{
				"recipients": []string{key.Recipient().String()}, "identity": key.String(),
			}}
		}
		return err
	})
	return settings
}

// listScenario sets a listing against a client that fetches one manifest after another.
func listScenario() scenario {
	s := scenario{name: "list", run: func(t *trial) {
		t.declare(testbed.Classic, deep)
		t.withBucket(func(b bucket) {
			original := t.backUp("", 0, b.storage(b.near))
			catalogue := backup{id: original.id, items: t.scaled(1000), settings: b.storage(b.far)}
			t.do(func() error { return t.copyManifest(b, original.id, catalogue.items-1) })
			for range t.repeats {
				t.inspect("concurrent", catalogue, "list")
				t.fetchSerially(b, original.id, min(catalogue.items, 20))
			}
		})
	}}
	s.compare("minio-50ms", "concurrent", speed, atLeast(5), "one manifest at a time", "serial")
	return s
}

func manifestKey(id string) string { return id + "/manifest.json" }

func (t *trial) copyManifest(b bucket, id string, copies int) error {
	client := s3bed.Client(b.near)
	manifest, err := s3bed.Get(t.ctx, client, b.name, manifestKey(id))
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(t.ctx)
	group.SetLimit(8)
	for i := range copies {
		group.Go(func() error {
			copyID := fmt.Sprint(id, "-", i)
			body := bytes.NewReader(bytes.ReplaceAll(manifest, []byte(id), []byte(copyID)))
			_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: new(manifestKey(copyID)), Body: body})
			return err
		})
	}
	return group.Wait()
}

func (t *trial) fetchSerially(b bucket, id string, count int) {
	client := s3bed.Client(b.far)
	t.time("serial", count, func() (err error) {
		for i := 0; i < count && err == nil; i++ {
			_, err = s3bed.Get(t.ctx, client, b.name, manifestKey(id))
		}
		return err
	})
}
