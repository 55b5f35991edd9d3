// Package segment is being moved here.
package segment

import (
	"terraform-provider-rabbitmqbackup/engine/archive"
)

type Reader = archive.SegmentReader
type Writer = archive.QueueWriter
type WriterOptions = archive.QueueOptions
