package broker

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"slices"
	"strings"
)

// OwnPrefix starts the name of every queue and exchange that this tool declares for itself.
const OwnPrefix = "rabbitmq-backup."

// LockQueue is the queue whose owner may read a virtual host. It starts the names of the other lock queues too.
const LockQueue = OwnPrefix + "lock"

// LedgerExchange keeps a short note for a queue, as the routing key of a binding
// to it. Every client of the cluster sees the note, and the note is deleted with the queue.
//
// The exchange is not internal, because the broker exports an internal exchange's bindings
// without the exchange, and then cannot import them.
const LedgerExchange = OwnPrefix + "ledger"

// JournalPrefix starts the names of a journal's companion queues, and of their policy and exchange.
const JournalPrefix = OwnPrefix + "journal."

// CompanionSuffix ends the name of a queue's companion in every journal.
func CompanionSuffix(queue string) string {
	hash := sha256.Sum256([]byte(queue))
	return "." + hex.EncodeToString(hash[:10])
}

// ConsumerTagPrefix starts the tag of every consumer that holds a queue's messages.
const ConsumerTagPrefix = "rabbitmq-backup-"

// ConsumerPriority is that of every such consumer. It is the lowest, so that we get only the
// messages that the application has no room for. Over AMQP 1.0, which has no tags, it also marks the consumer as ours.
const ConsumerPriority int32 = math.MinInt32

// IsNodeName reports whether a cluster's name may be a node's name. In a cluster that was never named, each node gives its own.
func IsNodeName(cluster string) bool { return strings.Contains(cluster, "@") }

// HasNodeNamed reports whether one of the nodes would give name as the cluster's name.
// A cluster's name has the machine's full name, but a node's name may have a short
// name or "localhost". memberName is the cluster's name as a known member gives it.
func HasNodeNamed(nodes []string, name, memberName string) bool {
	id, machine := SplitNodeName(name)
	_, memberMachine := SplitNodeName(memberName)
	return slices.ContainsFunc(nodes, func(node string) bool {
		nodeID, nodeMachine := SplitNodeName(node)
		return nodeID == id && (nodeMachine == machine || nodeMachine == "localhost" && machine == memberMachine)
	})
}

// SplitNodeName splits "rabbit@Host.example" into "rabbit" and "host".
func SplitNodeName(name string) (id, machine string) {
	id, host, _ := strings.Cut(name, "@")
	machine, _, _ = strings.Cut(strings.ToLower(host), ".")
	return id, machine
}
