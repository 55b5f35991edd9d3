// Package provider is the Terraform front end: schemas, plans and state. It
// reaches brokers and storage only through calls to the engine.
package provider

import (
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

const typeName = "rabbitmqbackup"

// Provider is one configuration of the provider; each alias has its own process.
type Provider struct {
	client *client
}

var (
	_ provider.ProviderWithActions        = (*Provider)(nil)
	_ provider.ProviderWithValidateConfig = (*Provider)(nil)
)

// New returns a provider that is ready to be served.
func New() *Provider {
	c := &client{}
	c.stopping, c.cancel = context.WithCancel(context.Background())
	return &Provider{client: c}
}

// Stop interrupts the running jobs, and waits until each has stopped safely.
func (p *Provider) Stop() {
	p.client.cancel()
	p.client.running.Lock()
	defer p.client.running.Unlock()
}

// Metadata names the provider.
func (p *Provider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = typeName, engine.Version
}

// Schema describes the provider block.
func (p *Provider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "Backs up a live RabbitMQ and restores it. Connections and credentials are set here, " +
			"or in the environment, and so never reach the state.",
		Attributes: binding.As[schema.Attribute](binding.Schema(defaultSettings(), struct{}{}, environmentNote)),
	}
}

// ValidateConfig checks the keys and types in the provider block. The values
// wait for Configure, because the environment may complete them.
func (p *Provider) ValidateConfig(_ context.Context, req provider.ValidateConfigRequest, resp *provider.ValidateConfigResponse) {
	_, err := binding.Decode(req.Config.Raw, new(settings))
	reportProviderErrors(&resp.Diagnostics, err)
}

// Configure reads the provider block. It uses no network, because a broker may
// not exist until part of the apply has run.
func (p *Provider) Configure(_ context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var err error
	p.client.settings, p.client.unknown, err = readSettings(req.Config.Raw)
	reportProviderErrors(&resp.Diagnostics, err)
	warnList(&resp.Diagnostics, noEffect, config.UnknownVariables(os.Environ()))
}

// Resources lists the resources.
func (p *Provider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return newBackupResource(p.client) },
		func() resource.Resource { return newRestoreResource(p.client) },
		func() resource.Resource { return newPruneResource(p.client) },
		func() resource.Resource { return newSeriesResource(p.client) },
	}
}

// DataSources lists the data sources.
func (p *Provider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource {
			return newDataSource(p.client, "manifest", readManifest, manifestDescription)
		},
		func() datasource.DataSource {
			return newDataSource(p.client, "backups", readBackups, backupsDescription)
		},
		func() datasource.DataSource {
			return newDataSource(p.client, "definitions", readDefinitions, definitionsDescription)
		},
		func() datasource.DataSource { return newBackupPlanSource(p.client) },
		func() datasource.DataSource { return newRestorePlanSource(p.client) },
		func() datasource.DataSource { return newStatusSource(p.client) },
		func() datasource.DataSource {
			return newDataSource(p.client, "validation", readValidation, validationDescription)
		},
	}
}

// Actions lists the actions.
func (p *Provider) Actions(context.Context) []func() action.Action {
	return []func() action.Action{
		func() action.Action { return newBackupAction(p.client) },
	}
}
