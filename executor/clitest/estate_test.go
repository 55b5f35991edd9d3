package clitest

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// estate is the vhost that the guides call "shop", and the shell of someone who follows them.
type estate struct {
	*shell
	shop   *testbed.VHost
	manual manual
	// asShown pairs each of this run's names with the one that the guides have for it.
	asShown []string
	// orders is how many orders have been published.
	orders   int
	followed []string
}

var (
	shopName  = regexp.MustCompile(`\bshop\b`)
	givenTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z`)
)

// newEstate has 100 messages in the quorum queue "orders", and 40 in the classic queue "mail".
func newEstate(t *testing.T, m manual, broker *testbed.Broker) *estate {
	t.Helper()
	e := &estate{shell: newShell(t), shop: broker.VHost(t), manual: m}
	e.asShown = []string{e.shop.Name, "shop", e.dir, "/srv"}
	e.shop.Exchange(t, "sales", "topic")
	e.shop.Declare(t, "orders", testbed.Quorum, nil)
	e.shop.Bind(t, "orders", "sales", "order.*")
	e.order(100)
	fill(t, e.shop, testbed.Classic, 40, "mail")

	for name, text := range m.jobFiles {
		e.write(name, shopName.ReplaceAllString(text, e.shop.Name))
	}
	must(t, os.Symlink(testbed.Executor.Path(t), e.path("rabbitmq-backup")))
	e.export("PATH", e.dir)
	e.connect("SOURCE", broker, administrator)
	e.connect("TARGET", broker, administrator)
	return e
}

var administrator = testbed.User{Name: testbed.Username, Password: testbed.Password}

// connect sets the variables of "Getting started".
func (e *estate) connect(role string, broker *testbed.Broker, user testbed.User) {
	prefix := "RABBITMQBACKUP_" + role
	e.export(prefix+"_AMQP_URL", testbed.URL("amqp", user.Name, user.Password, broker.AMQPPort, "/"))
	e.export(prefix+"_MANAGEMENT_URL", broker.ManagementURL())
	e.export(prefix+"_STREAM_PORT", broker.StreamPort)

	var cluster struct{ Name string }
	broker.API(e.t, http.MethodGet, testbed.Path("cluster-name"), nil, &cluster)
	e.asShown = append(e.asShown, testbed.Addr(broker.AMQPPort), "rabbit.example.com:5672", cluster.Name, "rabbit@prod")
}

// useGrants logs in as the users of "Prepare your estate".
func (e *estate) useGrants() {
	backup := e.shop.User(e.t, testbed.Permissions{Configure: `^rabbitmq-backup\.`, Write: ".*", Read: ".*"}, "monitoring", "policymaker")
	restore := e.shop.User(e.t, testbed.FullAccess, "policymaker")
	e.connect("SOURCE", e.shop.Broker, backup)
	e.connect("TARGET", e.shop.Broker, restore)
	e.asShown = append(e.asShown, backup.Name, "backup", restore.Name, "restore")
}

// newCluster makes the other broker the target, and returns the vhost that a restore will create there.
func (e *estate) newCluster() *testbed.VHost {
	broker := testbed.Target(e.t)
	e.connect("TARGET", broker, administrator)
	return broker.ExpectVHost(e.t, e.shop.Name)
}

// order publishes the next orders, which take turns among 50 customers.
func (e *estate) order(count int) {
	first := e.orders
	e.orders += count
	e.shop.Publish(e.t, "sales", "order.created", count, func(i int) amqp.Publishing {
		return amqp.Publishing{
			DeliveryMode: amqp.Persistent,
			MessageId:    fmt.Sprint("order-", first+i),
			Headers:      amqp.Table{"customer_id": fmt.Sprint(4700 + (first+i)%50)},
			Body:         []byte("2 books"),
		}
	})
}

func (e *estate) purge(queue string) {
	_, err := e.shop.Channel(e.t).QueuePurge(queue, false)
	must(e.t, err)
	e.shop.WaitDepth(e.t, queue, 0)
}

// follow runs a section's commands, which must succeed and print what the guide shows.
// The times take the place of those in the commands, in order.
func (e *estate) follow(section string, times ...time.Time) {
	e.t.Helper()
	if len(e.manual.commands[section]) == 0 {
		e.t.Fatalf("the guides have no commands under %q", section)
	}
	e.followed = append(e.followed, section)
	for _, command := range e.manual.commands[section] {
		line := givenTime.ReplaceAllStringFunc(command.line, func(string) string {
			next := times[0]
			times = times[1:]
			return next.UTC().Format(time.RFC3339)
		})
		run := e.startProgram("/bin/sh", "-c", shopName.ReplaceAllString(line, e.shop.Name)).wait(0)
		output := strings.NewReplacer(e.asShown...).Replace(run.stdout.String())
		e.t.Logf("%s\n$ %s\n%s", section, line, output)
		if !command.shows(output) {
			e.t.Errorf("%s: the guide shows other output for the command above:\n%s", section, command.output)
		}
	}
}
