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

// server does what the framework has no place for. It passes every warning through a [warningLog],
// and keeps the plan attribute of a finished restore away from the framework. That attribute never
// changes, but the framework would walk its queues a dozen times at every terraform plan, some of
// them in quadratic time.
type server struct {
	frameworkServer

	warnings    *warningLog
	restoreName string
	restoreType tftypes.Type
}

// Server returns the provider as a server of Terraform's plugin protocol.
func (p *Provider) Server() tfprotov6.ProviderServer {
	restores := newRestoreResource(p.client)
	return server{
		frameworkServer: providerserver.NewProtocol6(p)().(frameworkServer),
		warnings:        newWarningLog(),
		restoreName:     restores.typeName(),
		restoreType:     schema.Schema{Attributes: restores.attributes(nil)}.Type().TerraformType(context.Background()),
	}
}

func (s server) ReadResource(ctx context.Context, req *tfprotov6.ReadResourceRequest) (*tfprotov6.ReadResourceResponse, error) {
	if req.TypeName == s.restoreName {
		return &tfprotov6.ReadResourceResponse{NewState: req.CurrentState, Private: req.Private}, nil
	}
	resp, err := s.frameworkServer.ReadResource(ctx, req)
	if err == nil {
		tagWarnings(resp.Diagnostics)
	}
	return resp, err
}

func (s server) PlanResourceChange(
	ctx context.Context, req *tfprotov6.PlanResourceChangeRequest,
) (*tfprotov6.PlanResourceChangeResponse, error) {
	plan := s.frameworkServer.PlanResourceChange
	if req.TypeName == s.restoreName {
		plan = s.planRestore
	}
	resp, err := plan(ctx, req)
	if err == nil {
		s.warnings.ofPlan(req.Config, resp.Diagnostics)
	}
	return resp, err
}

func (s server) ApplyResourceChange(
	ctx context.Context, req *tfprotov6.ApplyResourceChangeRequest,
) (*tfprotov6.ApplyResourceChangeResponse, error) {
	resp, err := s.frameworkServer.ApplyResourceChange(ctx, req)
	if err == nil {
		resp.Diagnostics = s.warnings.ofApply(req.Config, resp.Diagnostics)
	}
	return resp, err
}

func (s server) PlanAction(ctx context.Context, req *tfprotov6.PlanActionRequest) (*tfprotov6.PlanActionResponse, error) {
	resp, err := s.frameworkServer.PlanAction(ctx, req)
	if err == nil {
		tagWarnings(resp.Diagnostics)
	}
	return resp, err
}

func (s server) InvokeAction(ctx context.Context, req *tfprotov6.InvokeActionRequest) (*tfprotov6.InvokeActionServerStream, error) {
	stream, err := s.frameworkServer.InvokeAction(ctx, req)
	if err != nil {
		return nil, err
	}
	return &tfprotov6.InvokeActionServerStream{Events: func(yield func(tfprotov6.InvokeActionEvent) bool) {
		stream.Events(func(e tfprotov6.InvokeActionEvent) bool {
			if completed, ok := e.Type.(tfprotov6.CompletedInvokeActionEventType); ok {
				tagWarnings(completed.Diagnostics)
			}
			return yield(e)
		})
	}}, nil
}

func (s server) planRestore(ctx context.Context, req *tfprotov6.PlanResourceChangeRequest) (*tfprotov6.PlanResourceChangeResponse, error) {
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
