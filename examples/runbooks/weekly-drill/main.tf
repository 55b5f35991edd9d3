# Proves that the latest nightly backup is fresh, intact and restorable, by
# restoring it into a virtual host of its own and reading every message back.
#
#   terraform apply -var vhost=shop -var "week=$(date -u +%G-W%V)"
#   terraform output -raw report
#   terraform output -raw audit_report > drill.json
#
# The target broker and the storage come from RABBITMQBACKUP_* variables. Delete
# the drill's virtual host when you have finished with it.

variable "vhost" {
  description = "The virtual host in the backup to restore."
  type        = string
}

variable "week" {
  description = "Names the drill. A new week runs a new one."
  type        = string
}

variable "exclude" {
  description = "Queues to leave out, such as those that the nightly backup is allowed to leave unread."
  type        = list(string)
  default     = []
}

variable "max_age" {
  description = "How old the latest backup may be."
  type        = string
  default     = "26h"
}

data "rabbitmqbackup_manifest" "latest" {
  labels = { schedule = "nightly" }

  lifecycle {
    postcondition {
      condition     = timecmp(timeadd(self.created_at, var.max_age), plantimestamp()) > 0
      error_message = "The latest nightly backup, ${self.backup_id}, is older than ${var.max_age}."
    }
  }
}

data "rabbitmqbackup_validation" "latest" {
  backup_id         = data.rabbitmqbackup_manifest.latest.backup_id
  manifest_checksum = data.rabbitmqbackup_manifest.latest.manifest_checksum
  deep              = true

  lifecycle {
    postcondition {
      condition     = self.valid
      error_message = join("\n", self.problems)
    }
  }
}

resource "rabbitmqbackup_restore" "drill" {
  backup_id         = data.rabbitmqbackup_validation.latest.backup_id
  manifest_checksum = data.rabbitmqbackup_validation.latest.manifest_checksum

  queues                = { vhosts = [var.vhost], exclude = var.exclude }
  definitions_selection = { vhosts = [var.vhost] }
  vhost_mapping         = { (var.vhost) = "${var.vhost}-drill-${var.week}" }
  verify                = "content"

  # Each night's backup is a new "latest", but only a new week is a new drill.
  lifecycle {
    ignore_changes = [backup_id, manifest_checksum]
  }
}

output "report" {
  value = rabbitmqbackup_restore.drill.report
}

output "audit_report" {
  description = "The report as JSON. It holds no secret, and is sensitive only so that an apply does not print it."
  value       = rabbitmqbackup_restore.drill.report_json
  sensitive   = true
}
