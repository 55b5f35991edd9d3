package remote

import "terraform-provider-rabbitmqbackup/engine"

// The calls, each documented in package engine.
var (
	PlanBackup    = newCall("plan_backup", engine.PlanBackup)
	Backup        = newCall("backup", engine.Backup)
	PlanRestore   = newCall("plan_restore", engine.PlanRestore)
	Restore       = newCall("restore", engine.Restore)
	ForgetRestore = newCall("forget_restore", engine.ForgetRestore)
	Describe      = newCall("describe", engine.Describe)
	Validate      = newCall("validate", engine.Validate)
	Definitions   = newCall("definitions", engine.Definitions)
	Prune         = newCall("prune", engine.Prune)
	Destroy       = newCall("destroy", engine.Destroy)
)

var served = []handler{
	PlanBackup, Backup, PlanRestore, Restore, ForgetRestore, Describe, Validate, Definitions, Prune, Destroy,
}
