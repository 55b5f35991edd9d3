package backup_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestADistantJobReadsManySmallQueuesAtOnceUnlessItIsLimited(t *testing.T) {
	t.Parallel()
	// Beside its readers, a job dials to identify the cluster and to lock the vhost.
	const queues, depth, otherDials = 16, 3, 2
	f := newFixture(t, testbed.Source(t))
	for i := range queues {
		f.Declare(t, fmt.Sprint(i), []string{testbed.Quorum, testbed.Classic}[min(i, 1)], nil)
		f.Publish(t, "", fmt.Sprint(i), depth, testbed.Numbered(0, 100))
	}
	user := f.User(t, testbed.FullAccess, "management")
	f.loginAs(user)
	network := proxy.New(t, f.Broker.AMQPPort)
	network.Delay(20 * time.Millisecond)
	f.job.Source.AMQPURL = config.Secret(testbed.URL("amqp", user.Name, user.Password, network.Port(), f.Name))
	wantReaders := func(id string, least, most int) {
		t.Helper()
		before := network.Accepted()
		f.job.BackupID = id
		m := f.backUp(t)
		for i := range queues {
			f.wantCaptured(t, m, fmt.Sprint(i), depth)
		}
		if readers := network.Accepted() - before - otherDials; readers < least || readers > most {
			t.Errorf("%s: read on %d connections, want %d to %d", id, readers, least, most)
		}
	}

	wantReaders("by-default", 5, queues)
	f.job.Backup.MaxConcurrentQueues = 3
	wantReaders("as-set", 1, 3)
	f.job.Backup.MaxConcurrentQueues = 0
	f.Broker.API(t, http.MethodPut, testbed.Path("vhost-limits", f.Name, "max-connections"), map[string]int{"value": 100}, nil)
	wantReaders("vhost-limit", 1, 4)
	f.Broker.API(t, http.MethodDelete, testbed.Path("vhost-limits", f.Name, "max-connections"), nil, nil)
	f.Broker.API(t, http.MethodPut, testbed.Path("user-limits", user.Name, "max-channels"), map[string]int{"value": 100}, nil)
	wantReaders("user-limit", 1, 4)
	f.wantAllOf(t, "0", depth)
}
