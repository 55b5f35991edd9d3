package topology

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// release is a major, minor and patch number: RabbitMQ adds policy keys in patches too.
type release [3]int

func (r release) String() string { return fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2]) }

// isIn reports whether version is r or a later release.
func (r release) isIn(version broker.Version) bool {
	return slices.Compare([]int{version.Major, version.Minor, version.Patch}, r[:]) >= 0
}
