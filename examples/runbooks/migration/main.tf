# Copies topology and messages from RabbitMQ 3.13 to 4.x in one apply. Mirroring
# keys, which 4.x refuses, are removed from policies, and queue types are kept.
#
# Stop the publishers and consumers first: what is published later is not copied,
# and what is consumed later is consumed again on the new cluster.
#
#   terraform apply -var 'vhosts=["shop"]'
#
# Both brokers and the storage come from RABBITMQBACKUP_* variables. The old
# cluster keeps its messages, so it remains the way back.

variable "vhosts" {
  description = "The virtual hosts to move. Empty means all."
  type        = list(string)
  default     = []
}

resource "rabbitmqbackup_backup" "old_cluster" {
  backup_id = "migration"
  queues    = { vhosts = var.vhosts }
}

resource "rabbitmqbackup_restore" "new_cluster" {
  backup_id         = rabbitmqbackup_backup.old_cluster.id
  manifest_checksum = rabbitmqbackup_backup.old_cluster.manifest_checksum

  definitions_selection = { vhosts = var.vhosts }
  verify                = "content"
}

output "moved_messages" {
  value = rabbitmqbackup_restore.new_cluster.restored_messages
}

output "report" {
  description = "Lists each definition that was changed or left out."
  value       = rabbitmqbackup_restore.new_cluster.report_json
}
