package restore_test

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestLinksStartAfterTheMessagesAreVerified(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Declare(t, "from", testbed.Classic, nil)
	source.Declare(t, "to", testbed.Classic, nil)
	source.Fill(t, "from", 1000)
	// The shovel's local vhost has the target's name. Its namesake on the source stays empty.
	source.Broker.NamedVHost(t, s.target.Name)
	source.Import(t, fmt.Sprintf(`{"parameters": [{"component": "shovel", "name": "move", "value": {
		"src-uri": %[1]q, "src-queue": "from", "dest-uri": %[1]q, "dest-queue": "to"}}]}`, "amqp:///"+s.target.Name))
	s.backUp(source)
	s.job.Restore.RestoreLinks = true
	shovels := func() int {
		var found []struct{}
		s.target.Broker.API(t, "GET", testbed.Path("parameters", "shovel", s.target.Name), nil, &found)
		return len(found)
	}
	s.interrupt()
	want(t, "shovels of an unfinished restore", shovels(), 0)
	report := s.run()
	want(t, "found before the shovel started", *report.Queues[0].Found, 1000)
	want(t, "shovels", shovels(), 1)
	s.target.WaitDepth(t, "to", 1000)
}

func TestWritingDefinitionsReportsProgress(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Declare(t, "q", testbed.Classic, nil)
	bindings := make([]string, 600)
	for i := range bindings {
		bindings[i] = fmt.Sprintf(`{"source": "amq.direct", "destination": "q", "destination_type": "queue", "routing_key": "%d", "arguments": {}}`, i)
	}
	source.Import(t, `{"bindings": [`+strings.Join(bindings, ",")+`]}`)
	s.backUp(source)
	var steps, written int
	s.observer.OnEvent = func(e event.Event) {
		if e.Kind == event.DefinitionsWritten {
			steps, written = steps+1, written+e.Definitions
		}
	}
	want(t, "written", s.run().Definitions.Written, written)
	want(t, "reported in several steps", steps > 1 && written > 600, true)
}
