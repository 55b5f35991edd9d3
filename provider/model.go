package provider

import (
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

const invalidSetting = "Invalid setting"

// arguments are what a user writes in a block.
type arguments interface {
	// check returns the errors that can be found without a broker or storage, as
	// [config.FieldError] values under their paths in a job.
	check() error
}

// model describes a resource, data source or action by two structs: In holds its
// arguments, and Out what it computes.
type model[In arguments, Out any] struct {
	name, description string
	defaults          In
	// omit names settings in In that Terraform has no use for.
	omit []string
}

func (m model[In, Out]) typeName() string { return typeName + "_" + m.name }

func (m model[In, Out]) attributes(note binding.Note) binding.Attributes {
	var outputs Out
	attributes := binding.Schema(m.defaults, outputs, note)
	maps.DeleteFunc(attributes, func(name string, _ binding.Attribute) bool { return slices.Contains(m.omit, name) })
	return attributes
}

// decode reads the arguments in a configuration, plan or state. Those that are
// unknown keep their defaults.
func (m model[In, Out]) decode(object tftypes.Value, diags *diag.Diagnostics) (In, binding.Unknown) {
	in := m.defaults
	unknown, err := binding.Decode(object, &in)
	reportError(diags, invalidSetting, err)
	return in, unknown
}

// validate checks a configuration. Terraform asks again as values become known.
func (m model[In, Out]) validate(configured tftypes.Value, diags *diag.Diagnostics) {
	in, unknown := m.decode(configured, diags)
	isUnknown := func(setting string) bool { return unknown.Touches(topAttribute(setting)) }
	reportError(diags, invalidSetting, fieldErrorsExcept(in.check(), isUnknown))
}

// checkArguments validates a job, except the settings from the provider block.
func checkArguments(job config.Job) error {
	return fieldErrorsExcept(job.ValidateOffline(), inProviderBlock)
}

// fieldErrorsExcept returns the errors in settings that err holds, except the ignored settings.
func fieldErrorsExcept(err error, ignored func(setting string) bool) error {
	var errs []error
	for _, field := range config.FieldErrors(err) {
		if !ignored(field.Path) {
			errs = append(errs, field)
		}
	}
	return errors.Join(errs...)
}

// decodeState reads what a resource computed from its state.
func decodeState(state tftypes.Value, results any, diags *diag.Diagnostics) {
	_, err := binding.Decode(state, results)
	reportError(diags, "Cannot read the resource's state", err)
}

// each converts the elements of a list.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = convert(element)
	}
	return converted
}
