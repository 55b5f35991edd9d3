package clitest

import (
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestDefinitionsExportAndImport(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 0)
	source.Exchange(t, "shop", "topic")
	source.Bind(t, "orders", "shop", "sold.#")
	s.run("definitions-export -c backup.yaml -o definitions.json", 0)
	wantPrivate(t, s.path("definitions.json"))
	s.run("definitions-export --config backup.yaml", 0, `"sold.#"`)

	target := s.newTarget()
	s.run("definitions-import -c restore.yaml -i definitions.json --dry-run", 0, "orders")
	wantEqual(t, "queues after a dry run", s.queuesIn(target), nil)
	s.run("definitions-import -c restore.yaml -i definitions.json", 0)
	target.Publish(t, "shop", "sold.out", 1, testbed.Numbered(0, 0))
	target.DrainInOrder(t, "orders", 1)

	s.write("target.yaml", targetYAML)
	s.write("one.json", `{"queues": [{"name": "alone", "durable": true, "auto_delete": false, "arguments": {}}]}`)
	s.run("definitions-import --config target.yaml --input one.json", 1, "--vhost").wantOneError()
	s.run("definitions-import --config target.yaml --input one.json --vhost "+target.Name, 0)
	wantEqual(t, "queues", s.queuesIn(target), []string{"alone", "orders"})
}
