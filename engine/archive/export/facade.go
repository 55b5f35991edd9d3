// Package export is being moved here.
package export

import (
	"terraform-provider-rabbitmqbackup/engine/archive"
)

type Options = archive.ExportOptions
type Result = archive.ExportResult
