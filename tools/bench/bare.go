package main

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/tools/testbed/frames"
)

// connections is how many the bare clients spread their queues over, as the product does by default.
const connections = 4

// publish times sending prepared frames, all of m to each queue, with pipelined confirms.
func (t *trial) publish(step string, m messages, queues ...string) {
	t.spread(step, m.count, queues, func(c *frames.Conn, share []string) error { return c.Flood(share, m.count, m.prepared) })
}

// hold times a client that takes the messages of each queue, discards them and releases them.
func (t *trial) hold(step string, depth int, queues ...string) {
	t.spread(step, depth, queues, func(c *frames.Conn, share []string) error {
		for _, queue := range share {
			if err := c.Hold(queue, depth); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *trial) spread(step string, depth int, queues []string, work func(*frames.Conn, []string) error) {
	t.time(step, depth*len(queues), func() error {
		group, ctx := errgroup.WithContext(t.ctx)
		for share := range slices.Chunk(queues, (len(queues)+connections-1)/connections) {
			group.Go(func() error {
				return frames.Session(ctx, t.broker.AMQPURL(t.vhost), func(c *frames.Conn) error { return work(c, share) })
			})
		}
		return group.Wait()
	})
}

// compress times compressing the bodies, which are already in memory, and hashing the result, on all cores.
func (t *trial) compress(step string, m messages, level zstd.EncoderLevel) {
	if !t.wants(step) {
		return
	}
	t.time(step, m.count, func() error {
		var group errgroup.Group
		workers := runtime.GOMAXPROCS(0)
		for worker := range workers {
			group.Go(func() error { return compressRange(m, level, worker*m.count/workers, (worker+1)*m.count/workers) })
		}
		return group.Wait()
	})
}

func compressRange(m messages, level zstd.EncoderLevel, from, to int) error {
	encoder, err := zstd.NewWriter(sha256.New(), zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	for i := from; i < to && err == nil; i++ {
		_, err = encoder.Write(m.body(i))
	}
	if err != nil {
		return err
	}
	return encoder.Close()
}

// decompress times hashing and decompressing every stored file under dir, on all cores.
func (t *trial) decompress(step string, items int, dir string) {
	t.time(step, items, func() error { return readFiles(dir, hashBytes, inflate) })
}

// readFiles gives each compressed file under dir to each of reads, on all cores.
func readFiles(dir string, reads ...func(io.Reader) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".zst" {
			for _, read := range reads {
				group.Go(func() error { return readFile(path, read) })
			}
		}
		return err
	})
	return errors.Join(err, group.Wait())
}

func readFile(path string, read func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return read(bufio.NewReaderSize(file, mib))
}

func hashBytes(stored io.Reader) error {
	_, err := io.Copy(sha256.New(), stored)
	return err
}

func inflate(stored io.Reader) error {
	decoder, err := zstd.NewReader(stored, zstd.IgnoreChecksum(true))
	if err != nil {
		return err
	}
	defer decoder.Close()
	_, err = decoder.WriteTo(io.Discard)
	return err
}
