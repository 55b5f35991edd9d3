package remote

import "terraform-provider-rabbitmqbackup/engine"

// The calls, each documented in package engine.
var (
	Describe    = newCall("describe", engine.Describe)
	Validate    = newCall("validate", engine.Validate)
	Definitions = newCall("definitions", engine.Definitions)
	Prune       = newCall("prune", engine.Prune)
	Destroy     = newCall("destroy", engine.Destroy)
)

var served = []handler{
	Describe, Validate, Definitions, Prune, Destroy,
}
