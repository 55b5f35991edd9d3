package restore

import "terraform-provider-rabbitmqbackup/engine/restore/report"

// Report is [report.Report].
type Report = report.Report

// These are the statuses of package report.
const (
	Restored        = report.Restored
	AlreadyFinished = report.AlreadyFinished
	Failed          = report.Failed
)
