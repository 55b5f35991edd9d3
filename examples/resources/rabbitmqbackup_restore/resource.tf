resource "rabbitmqbackup_restore" "recovery" {
  backup_id = "before-upgrade"
}

output "to_restore" {
  value = rabbitmqbackup_restore.recovery.plan.total_messages
}

output "report" {
  value = rabbitmqbackup_restore.recovery.report
}
