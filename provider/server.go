package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/provider/binding"
)

type frameworkServer interface {
	tfprotov6.ProviderServer
	tfprotov6.ActionServer
}

// server keeps the plan attribute of a finished restore away from the framework.
// The attribute never changes, but the framework would walk its queues a dozen
// times at every terraform plan, some of them in quadratic time.
type server struct {
	frameworkServer

	restoreName string
	restoreType tftypes.Type
}

// Server returns the provider as a server of Terraform's plugin protocol.
func (p *Provider) Server() tfprotov6.ProviderServer {
	restores := newRestoreResource(p.client)
	return server{
		frameworkServer: providerserver.NewProtocol6(p)().(frameworkServer),
		restoreName:     restores.typeName(),
		restoreType:     schema.Schema{Attributes: restores.attributes(nil)}.Type().TerraformType(context.Background()),
	}
}

func (s server) ReadResource(ctx context.Context, req *tfprotov6.ReadResourceRequest) (*tfprotov6.ReadResourceResponse, error) {
	if req.TypeName != s.restoreName {
		return s.frameworkServer.ReadResource(ctx, req)
	}
	return &tfprotov6.ReadResourceResponse{NewState: req.CurrentState, Private: req.Private}, nil
}

func (s server) PlanResourceChange(
	ctx context.Context, req *tfprotov6.PlanResourceChangeRequest,
) (*tfprotov6.PlanResourceChangeResponse, error) {
	if req.TypeName != s.restoreName {
		return s.frameworkServer.PlanResourceChange(ctx, req)
	}
	plan, err := s.swapPlan(req.PriorState, tftypes.Value{})
	if err != nil {
		return nil, err
	}
	if _, err := s.swapPlan(req.ProposedNewState, tftypes.Value{}); err != nil {
		return nil, err
	}
	resp, err := s.frameworkServer.PlanResourceChange(ctx, req)
	if err == nil && !plan.IsNull() && resp.PlannedState != nil {
		_, err = s.swapPlan(resp.PlannedState, plan)
	}
	return resp, err
}

// swapPlan puts plan in a restore's state, unless there is no state, and returns
// what was there. The zero value stands for null.
func (s server) swapPlan(encoded *tfprotov6.DynamicValue, plan tftypes.Value) (tftypes.Value, error) {
	state, err := encoded.Unmarshal(s.restoreType)
	if err != nil || state.IsNull() {
		return tftypes.Value{}, err
	}
	state, plan = binding.Swap(state, planAttribute, plan)
	*encoded, err = tfprotov6.NewDynamicValue(s.restoreType, state)
	return plan, err
}
