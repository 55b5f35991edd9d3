package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
)

func (r restoreResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if r.beginDelete(ctx, req, &resp.Diagnostics) {
		r.forget(ctx, req.State.Raw, &resp.Diagnostics)
	}
}

// forgetSuperseded does what Delete left to Create.
func (r restoreResource) forgetSuperseded(ctx context.Context, diags *diag.Diagnostics) {
	for _, old := range r.predecessors.superseded() {
		r.forget(ctx, old.state, diags)
	}
}

// forget drops a restore's checkpoint, so that the same job would run again.
func (r restoreResource) forget(ctx context.Context, state tftypes.Value, diags *diag.Diagnostics) {
	var prior restoreTarget
	decodeState(state, &prior, diags)
	in, _ := r.decode(state, diags)
	// The replacement may have adopted this checkpoint.
	if diags.HasError() || r.client.jobOwners.isClaimed(in.jobKey(*in.ManifestChecksum)) {
		return
	}
	// The provider may point at another broker by now, whose checkpoint belongs to another job.
	request := r.request(in)
	request.Job.Target = &config.Broker{AMQPURL: config.Secret("amqp://" + prior.TargetAddress)}

	ctx, cancel := in.Timeouts.Delete.limit(ctx, "delete")
	defer cancel()
	if _, err := call(ctx, r.client, remote.ForgetRestore, request); err != nil {
		diags.AddWarning("The restore's checkpoint was not removed",
			fmt.Sprintf("%v\n\nA new resource for the same restore would be treated as finished, and publish nothing. To run it again, change its triggers.", engineText(err.Error())))
	}
}
