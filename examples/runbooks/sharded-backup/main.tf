# Takes one backup as a set of shards, which run side by side. Each is an ordinary
# backup of a stable part of the queues, so applying again retries only those that failed.
#
#   terraform apply -var "date=$(date -u +%F)"
#
# The source broker and the storage come from RABBITMQBACKUP_* variables.

variable "date" {
  description = "Names the set. A new date takes a new one."
  type        = string
}

variable "shards" {
  description = "The number of shards. Each may use that part of the broker's free memory."
  type        = number
  default     = 8
}

variable "vhosts" {
  description = "The virtual hosts to back up. Empty means all."
  type        = list(string)
  default     = []
}

locals {
  labels = { schedule = "sharded" }
}

resource "rabbitmqbackup_backup" "shard" {
  count = var.shards

  backup_id = "sharded-${var.date}-${count.index}"
  labels    = local.labels
  queues    = { vhosts = var.vhosts, shard = "${count.index}/${var.shards}" }
}

# The set is whole only if every shard is there.
data "rabbitmqbackup_status" "set" {
  labels = local.labels

  depends_on = [rabbitmqbackup_backup.shard]

  lifecycle {
    postcondition {
      condition     = self.ok
      error_message = join("\n", self.problems)
    }
  }
}

output "messages" {
  description = "The messages in all the shards."
  value       = sum(rabbitmqbackup_backup.shard[*].total_messages)
}
