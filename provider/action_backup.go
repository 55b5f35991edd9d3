package provider

import (
	"context"
	"fmt"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/action/schema"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

type actionTimeouts struct {
	readTimeout
	stallTimeout

	Invoke duration `json:"invoke" doc:"The longest that the backup may take, such as \"2h\". A backup that runs out of time stops safely."`
}

type backupActionArguments struct {
	backupSettings

	BackupID *string        `json:"backup_id" doc:"The backup's name, and its folder in storage. If unset, each invocation generates one."`
	Timeouts actionTimeouts `json:"timeouts"  doc:"Time limits. By default there is no deadline."`
}

func (a backupActionArguments) backup() backupJob {
	return backupJob{backupSettings: a.backupSettings, id: a.BackupID, readTimeout: a.Timeouts.Read, stall: a.Timeouts.NoProgress}
}

func (a backupActionArguments) check() error { return a.backup().check() }

type backupAction struct {
	model[backupActionArguments, struct{}]

	client *client
}

var (
	_ action.ActionWithModifyPlan     = backupAction{}
	_ action.ActionWithValidateConfig = backupAction{}
)

func newBackupAction(c *client) backupAction {
	return backupAction{client: c, model: model[backupActionArguments, struct{}]{
		name:        "backup",
		description: "Takes a backup of the source broker, with live progress and no state. Actions need Terraform 1.14 or later.",
		defaults: backupActionArguments{
			backupSettings: backupSettings{Backup: config.Default().Backup},
			Timeouts:       actionTimeouts{stallTimeout: stallTimeout{NoProgress: defaultStall}},
		},
	}}
}

func (a backupAction) Metadata(_ context.Context, _ action.MetadataRequest, resp *action.MetadataResponse) {
	resp.TypeName = a.typeName()
}

func (a backupAction) Schema(_ context.Context, _ action.SchemaRequest, resp *action.SchemaResponse) {
	resp.Schema = schema.Schema{Description: a.description, Attributes: binding.As[schema.Attribute](a.attributes(nil))}
}

func (a backupAction) ValidateConfig(_ context.Context, req action.ValidateConfigRequest, resp *action.ValidateConfigResponse) {
	a.validate(req.Config.Raw, &resp.Diagnostics)
}

func (a backupAction) ModifyPlan(ctx context.Context, req action.ModifyPlanRequest, resp *action.ModifyPlanResponse) {
	in, unknown := a.decode(req.Config.Raw, &resp.Diagnostics)
	in.backup().dryRun(ctx, a.client, unknown, &resp.Diagnostics)
}

func (a backupAction) Invoke(ctx context.Context, req action.InvokeRequest, resp *action.InvokeResponse) {
	in, _ := a.decode(req.Config.Raw, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := in.Timeouts.Invoke.limit(ctx, "invoke")
	defer cancel()
	show := func(line string) { resp.SendProgress(action.InvokeProgressEvent{Message: line}) }
	if stored := in.backup().take(ctx, a.client, show, &resp.Diagnostics); stored != nil {
		unseen := "unknown"
		if count := stored.Manifest.Unseen(); count != nil {
			unseen = strconv.FormatInt(*count, 10)
		}
		show(fmt.Sprintf("backup %q is %s; messages: %d; unseen: %s; manifest checksum: %s",
			stored.ID, stored.Manifest.Status, stored.Manifest.TotalMessages, unseen, stored.Checksum))
	}
}
