package provider

import "fmt"

// plannedRemoval is for a saved plan, which shows no warnings. It has no count, because
// Terraform would refuse the apply as soon as one more message had arrived.
type plannedRemoval struct {
	Removal *string `json:"planned_removal" doc:"For whoever approves the plan: which messages drain removes from the broker. Null without drain. The rabbitmqbackup_backup_plan data source counts them."`
}

func (b backupJob) plannedRemoval() plannedRemoval {
	if !b.Drains() {
		return plannedRemoval{}
	}
	return plannedRemoval{Removal: new(fmt.Sprintf("EVERY MESSAGE WILL BE REMOVED from the selected queues that match %q,\n"+
		"unless this backup is finished already. %s\n", b.Drain, onlyCopy))}
}
