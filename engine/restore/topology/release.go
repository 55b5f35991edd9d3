package topology

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// release is a major, minor and patch number: RabbitMQ adds policy keys in patches too.
type release [3]int

// firstUntested is the first release whose validators the vocabulary does not follow.
var firstUntested = release{4, 4}

func (r release) String() string { return fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2]) }

// isIn reports whether version is r or a later release.
func (r release) isIn(version broker.Version) bool {
	running := release{version.Major, version.Minor}
	_, _ = fmt.Sscanf(version.Text, "%d.%d.%d", &running[0], &running[1], &running[2]) // No patch counts as 0.
	return slices.Compare(running[:], r[:]) >= 0
}
