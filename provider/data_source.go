package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"

	"terraform-provider-rabbitmqbackup/provider/binding"
)

// query is the arguments of a data source.
type query interface {
	arguments
	timeout() duration
}

// queryTimeouts gives a data source its timeouts attribute.
type queryTimeouts struct {
	Timeouts readTimeout `json:"timeouts" doc:"Time limits. By default there are none."`
}

func (t queryTimeouts) timeout() duration { return t.Timeouts.Read }

// dataSource serves a function from arguments to results.
type dataSource[In query, Out any] struct {
	model[In, Out]

	client *client
	// needs are the sections of the provider block that it uses, in addition to storage.
	needs []string
	read  func(context.Context, *client, In) (Out, error)
}

func newDataSource[In query, Out any](
	c *client, name string, read func(context.Context, *client, In) (Out, error), description string,
) dataSource[In, Out] {
	return dataSource[In, Out]{client: c, read: read, model: model[In, Out]{name: name, description: description}}
}

func (d dataSource[In, Out]) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = d.typeName()
}

func (d dataSource[In, Out]) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{Description: d.description, Attributes: binding.As[schema.Attribute](d.attributes(nil))}
}

func (d dataSource[In, Out]) ValidateConfig(_ context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse) {
	d.validate(req.Config.Raw, &resp.Diagnostics)
}

func (d dataSource[In, Out]) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	summary := "Cannot read " + d.typeName()
	if unknown := d.client.unknownSettings(d.needs...); len(unknown) > 0 {
		resp.Diagnostics.AddError(summary, fmt.Sprintf("These provider settings are not known until apply: %v. "+
			"Add the resource that supplies them to this block's depends_on, so that Terraform reads the data source during apply.", unknown))
		return
	}
	in, _ := d.decode(req.Config.Raw, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := in.timeout().limit(ctx, "read")
	defer cancel()
	out, err := d.read(ctx, d.client, in)
	if !reportError(&resp.Diagnostics, summary, err) {
		resp.State.Raw = binding.With(req.Config.Raw, out)
	}
}
