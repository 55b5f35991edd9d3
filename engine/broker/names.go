// Package broker has what every client of RabbitMQ shares: errors, names, and
// how releases differ. It does no I/O.
package broker

// OwnPrefix starts the name of every queue and exchange that this tool declares for itself.
const OwnPrefix = "rabbitmq-backup."

// LockQueue is the exclusive queue whose owner may read a virtual host.
const LockQueue = OwnPrefix + "lock"

// LedgerExchange keeps a short note for a queue, as the routing key of a binding
// to it. Every client of the cluster sees the note, and it ends with the queue.
//
// It is not internal, because the broker exports an internal exchange's bindings
// without the exchange, and then cannot import them.
const LedgerExchange = OwnPrefix + "ledger"

// ConsumerTagPrefix starts the tag of every consumer that holds a queue's messages.
const ConsumerTagPrefix = "rabbitmq-backup-"
