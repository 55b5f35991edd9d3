package claim

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

const (
	slotPrefix = broker.OwnPrefix + "claim."
	// maxSlots is how many restores can work in one vhost at once. The names are
	// few and fixed so that a login with no management access can try them all.
	maxSlots = 16

	// listArgument holds the digests of the claimed queues' names, end to end.
	listArgument = "rabbitmq-backup-queues"
	// digestLength characters carry 48 bits: two lists of 10,000 queues share a
	// digest by chance once in three million times, and then one restore is refused.
	digestLength = 8
	// declareOverhead is ample for the rest of a declaration, which must fit one frame.
	declareOverhead = 512
)

var errNoFreeSlot = errors.New("every claim queue is in use")

// slot is one of a vhost's claim queues.
type slot struct{ vhost, name string }

// noSlot is the slot of a restore that has declared no claim.
const noSlot = ""

func slotName(number int) string { return slotPrefix + strconv.Itoa(number+1) }

func digest(queue string) string {
	sum := sha256.Sum256([]byte(queue))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:digestLength]
}

// declare takes the first free slot, and returns its name. A list that does not
// fit is left out, and other restores then wait until this one has ended.
func declare(ctx context.Context, conn *amqp091.Conn, queues []*plan.Queue) (string, error) {
	arguments := map[string]any{}
	if len(queues)*digestLength+declareOverhead <= conn.MaxFrameSize() {
		var list strings.Builder
		for _, queue := range queues {
			list.WriteString(digest(queue.Target.Name))
		}
		arguments[listArgument] = list.String()
	}
	for number := range maxSlots {
		switch err := conn.Own(ctx, slotName(number), arguments); {
		case err == nil:
			return slotName(number), nil
		case !errors.Is(err, broker.ErrExclusive) && !errors.Is(err, broker.ErrUnavailable):
			return noSlot, err
		}
	}
	return noSlot, errNoFreeSlot
}

// listed names those of the queues that a claim's list has.
func listed(list string, queues []*plan.Queue) (found []string) {
	digests := make(map[string]bool, len(list)/digestLength)
	for ; len(list) >= digestLength; list = list[digestLength:] {
		digests[list[:digestLength]] = true
	}
	for _, queue := range queues {
		if digests[digest(queue.Target.Name)] {
			found = append(found, queue.Target.Name)
		}
	}
	return found
}
