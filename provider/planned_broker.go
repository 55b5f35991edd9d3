package provider

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"terraform-provider-rabbitmqbackup/provider/binding"
)

// A saved plan does not hold the environment, which may name another broker at
// apply. Terraform plans again before Create, and stops if a planned value has
// changed. It does not before Delete, which has to check for itself.

// plannedBroker ties a new resource to the broker of its plan.
type plannedBroker struct {
	Address string `json:"planned_broker" doc:"The host and port of the broker that the plan was made for. A saved plan cannot be applied to another."`
}

// planCreation ends every plan that has no prior state.
func (r jobResource[In, Out]) planCreation(ctx context.Context, plan replacement, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) replacement {
	plan.Successor, plan.Broker = r.define(req.Config.Raw, &resp.Diagnostics), r.client.address(r.broker)
	plan.save(ctx, resp.Private, &resp.Diagnostics)
	if plan.Broker != "" {
		resp.Plan.Raw = binding.With(resp.Plan.Raw, plannedBroker{Address: plan.Broker})
	}
	return plan
}

// checkBroker refuses another broker than the planned one, if the plan named one.
func (r jobResource[In, Out]) checkBroker(planned string, diags *diag.Diagnostics) {
	if now := r.client.address(r.broker); planned != "" && now != planned {
		diags.AddError("The plan is for another broker", fmt.Sprintf(
			"The plan was made for %s, but %s is now %s. This %s was left as it is. Set %s as it was for the plan, or plan again.",
			planned, r.broker, cmp.Or(now, "not set"), r.name, environmentName(r.broker+".amqp_url")))
	}
}
