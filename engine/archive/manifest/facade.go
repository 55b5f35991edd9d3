// Package manifest is being moved here.
package manifest

import (
	"terraform-provider-rabbitmqbackup/engine/archive"
)

type Manifest = archive.Manifest
type Object = archive.Object
type Protocol = archive.Protocol
type Queue = archive.Queue
type QueueStatus = archive.QueueStatus
type Range = archive.Range
type Segment = archive.Segment
type Status = archive.Status
type Stream = archive.Stream
type UnreadVhost = archive.UnreadVhost
type Window = archive.Window
type Damage = archive.Damage

const Captured = archive.Captured
const Complete = archive.Complete
const OverAMQP = archive.OverAMQP
const OverStream = archive.OverStream
const Partial = archive.Partial
const Running = archive.Running
const Skipped = archive.Skipped
const Truncated = archive.Truncated
const Unfinished = archive.Unfinished
const Unread = archive.Unread
const Unreadable = archive.Unreadable
const Outside = archive.Outside
const Straddles = archive.Straddles

var QueueKey, AboutQueue = archive.QueueKey, archive.AboutQueue
