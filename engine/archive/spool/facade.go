// Package spool is being moved here.
package spool

import (
	"terraform-provider-rabbitmqbackup/engine/archive"
)

var Check, Room = archive.CheckSpool, archive.SpoolRoom
