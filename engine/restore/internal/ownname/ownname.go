// Package ownname names what a restore makes for itself on the target.
package ownname

import (
	"crypto/sha256"
	"fmt"
)

// Trial is never declared, and is no key that an application uses.
var Trial = of("")

// PrivateExchange depends on the queue alone: an exchange that a killed run
// left behind is found again, and can lead nowhere else.
func PrivateExchange(queue string) string { return of(queue) }

// Publisher names a stream's publisher. It is the same in every run of one attempt, on any machine.
func Publisher(attempt, checkpointKey string) string { return of(attempt + checkpointKey) }

// of returns a fixed name of bounded length.
func of(subject string) string {
	sum := sha256.Sum256([]byte(subject))
	return fmt.Sprintf("rabbitmq-backup.restore.%x", sum[:12])
}
