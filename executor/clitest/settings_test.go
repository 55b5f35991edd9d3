package clitest

import (
	"math/rand/v2"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestBackupSettingsShowInWhatIsStored(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 0)
	words, random := strings.Fields("order paid shipped held by customer warehouse north south item of twelve"), rand.New(rand.NewPCG(1, 2))
	source.Publish(t, "", "orders", 300, func(int) (message amqp.Publishing) {
		for range 150 {
			message.Body = append(message.Body, words[random.IntN(len(words))]...)
		}
		return message
	})
	fill(t, source, testbed.Stream, 5, "events")
	with := func(id, settings string) manifest { return s.backUp(backupYAML+"backup: {"+settings+"}\n", "-b "+id) }
	extension := func(m manifest) string { return path.Ext(m.Queues[1].Segments[0].Key) }

	usual, lz4, none := with("usual", ""), with("lz4", "compression: lz4"), with("none", "compression: none")
	wantEqual(t, "extensions", []string{extension(usual), extension(lz4), extension(none)}, []string{".zst", ".lz4", ""})
	if max(usual.TotalBytes, lz4.TotalBytes)*3 > none.TotalBytes*2 {
		t.Errorf("zstd stored %d bytes, lz4 %d, none %d", usual.TotalBytes, lz4.TotalBytes, none.TotalBytes)
	}
	fast, small := with("fast", "compression_level: 1"), with("small", "compression_level: 19")
	if small.TotalBytes*100 > fast.TotalBytes*97 {
		t.Errorf("level 19 stored %d bytes, and level 1 %d", small.TotalBytes, fast.TotalBytes)
	}
	wantEqual(t, "usual protocol", usual.Queues[0].Protocol, "stream")

	other := with("other", "segment_max_bytes: 50000, include_definitions: false, stream_enabled: false")
	wantEqual(t, "protocol", other.Queues[0].Protocol, "amqp-0-9-1")
	if usual.TotalSegments != 2 || other.TotalSegments < 5 || usual.Definitions == nil || other.Definitions != nil {
		t.Errorf("usual = %+v\nother = %+v", usual, other)
	}

	s.run("backup -b kept-nowhere -c "+s.file(inStorage(backupYAML, "storage: {backend: memory}\n")), 0, "keeps nothing")
	s.run("backup -b forgetful -c "+s.file(backupYAML+"offset_storage: {backend: memory}\n"), 0)
	wantEqual(t, "checkpoints", s.glob("*.db"), nil)
	wantEqual(t, "backups", s.listedIDs("-p backups"), strings.Fields("forgetful other small fast none lz4 usual"))
}

func TestRestoreSettingsShowOnTheTarget(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 0)
	source.Exchange(t, "shop", "direct")
	source.Bind(t, "orders", "shop", "sold")
	source.Publish(t, "shop", "sold", 3, testbed.Numbered(0, 0))
	s.backUp(backupYAML, "")

	for settings, want := range map[string]string{
		"  exchange_mapping: {shop: store}\n  verify: content\n": "store sold",
		"  publish_mode: direct-to-queue\n":                      " orders",
	} {
		target := s.newTarget()
		s.restore(restoreYAML+settings, "")
		message := target.Drain(t, "orders", 3)[0]
		wantEqual(t, "route with"+settings, message.Exchange+" "+message.RoutingKey, want)
	}

	target := s.newTarget()
	s.run("restore -c "+s.file(restoreYAML+"  publisher_confirms: false\n  rollback_path: undo\n"), 0, "publisher_confirms")
	wantEqual(t, "snapshots", len(s.glob("undo/*")), 1)
	s.run("restore -c restore.yaml --restart", 1, "on_nonempty_queue")
	s.restore(restoreYAML+"  on_nonempty_queue: append\n", "--restart")
	target.WaitDepth(t, "orders", 6)
}

func TestOneQueueAtATime(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 500)
	fill(t, source, testbed.Classic, 500, "invoices", "mail")
	s.newTarget()
	s.write("backup.yaml", backupYAML+"backup: {max_concurrent_queues: 1}\n")
	s.write("restore.yaml", restoreYAML+"  max_concurrent_queues: 1\n")
	for _, c := range []struct{ verb, end string }{{"backup", "messages returned"}, {"restore", "queue finished"}} {
		logs := s.run(c.verb+" -v -c "+c.verb+".yaml", 0).stderr.String()
		steps := regexp.MustCompile("queue started|"+c.end).FindAllString(logs, -1)
		wantEqual(t, "steps of the "+c.verb, steps, slices.Repeat([]string{"queue started", c.end}, 3))
	}
}

func TestAnyPasswordReachesTheBroker(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 1)
	user := source.User(t, testbed.FullAccess, "monitoring")
	user.Password = `p@ss:/w?#%41 "${HOME}" \é+`
	source.Broker.API(t, http.MethodPut, testbed.Path("users", user.Name), map[string]string{"password": user.Password, "tags": "monitoring"}, nil)
	s.login("SOURCE", user)
	s.run("backup -c backup.yaml", 0, "complete: 1 message")
}
