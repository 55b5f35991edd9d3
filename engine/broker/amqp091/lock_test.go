package amqp091_test

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// reader has the locks of one job.
type reader []*amqp091.Lock

func newReader(t *testing.T, v *testbed.VHost, shard config.Shard) reader {
	t.Helper()
	client, err := amqp091.NewClient(config.Broker{AMQPURL: config.Secret(v.URL())})
	if err != nil {
		t.Fatal(err)
	}
	r := reader(client.NewLocks(v.Name, shard))
	t.Cleanup(r.release)
	return r
}

func (r reader) try(t *testing.T) error {
	t.Helper()
	for _, lock := range r {
		if err := lock.Try(t.Context()); err != nil {
			r.release()
			return err
		}
	}
	return nil
}

func (r reader) release() {
	for _, lock := range r {
		lock.Release()
	}
}

func TestOnlyDifferentShardsOfOneSetReadAVhostTogether(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		keepsOut := func(shards ...config.Shard) {
			t.Helper()
			for _, shard := range shards {
				if err := newReader(t, v, shard).try(t); !errors.Is(err, broker.ErrExclusive) {
					t.Errorf("shard %q: got %v, want it kept out", shard, err)
				}
			}
			if err := newReader(t, v, "")[0].Peek(t.Context()); !errors.Is(err, broker.ErrExclusive) {
				t.Errorf("a look at the lock gave %v", err)
			}
		}
		admit := func(shard config.Shard) reader {
			r := newReader(t, v, shard)
			testbed.Eventually(t, func() error { return r.try(t) })
			return r
		}
		first, second := admit("0/4"), admit("1/4")
		keepsOut("", "0/4", "2/8")
		first.release()
		keepsOut("", "1/4")
		second.release()
		whole := admit("")
		keepsOut("", "0/4")
		whole.release()

		// This is what a shard leaves that is killed between its two requests.
		ch := v.Channel(t)
		if _, err := ch.QueueDeclare(broker.LockQueue, true, true, false, false, amqp.Table{amqp.QueueMaxLenArg: int64(4)}); err != nil {
			t.Fatal(err)
		}
		shared := admit("2/8")[1]
		if _, err := ch.QueueDelete(broker.LockQueue, false, false, false); err != nil {
			t.Fatal(err)
		}
		testbed.Eventually(t, func() error {
			if shared.Held() {
				return errors.New("the lock counts as held without its queue")
			}
			return nil
		})
	})
}
