# Gets a backlog off the broker, and puts it back later. It works at any depth,
# and during a memory or disk alarm.
#
#   terraform apply -var queue=orders.dead -var name=backlog-1
#   terraform apply -var queue=orders.dead -var name=backlog-1 -var put_back=true
#
# The first apply REMOVES the messages. If it fails, apply again with the same name.
# For another backlog, once this one is back, begin a new state:
#
#   terraform workspace new backlog-2

variable "name" {
  description = "The backup's id. Only a new name drains the queue again."
  type        = string
}

variable "vhost" {
  type    = string
  default = "/"
}

variable "queue" {
  description = "The name of one queue."
  type        = string
}

variable "put_back" {
  description = "Publish the messages to their queue again, behind any that it has now."
  type        = bool
  default     = false
}

locals {
  # As wildcards, a * or ? in the name could empty other queues.
  pattern = replace(var.queue, "/[*?]/", "[$0]")
}

# Counts the messages for whoever approves a saved plan, which shows no warnings.
data "rabbitmqbackup_backup_plan" "backlog" {
  count = var.put_back ? 0 : 1

  backup_id           = var.name
  queues              = { vhosts = [var.vhost], include = [local.pattern] }
  drain               = [local.pattern]
  include_definitions = false
}

output "drain_plan" {
  value = one(data.rabbitmqbackup_backup_plan.backlog[*].summary)
}

resource "rabbitmqbackup_backup" "backlog" {
  backup_id           = var.name
  queues              = { vhosts = [var.vhost], include = [local.pattern] }
  drain               = [local.pattern]
  include_definitions = false
}

resource "rabbitmqbackup_restore" "backlog" {
  count = var.put_back ? 1 : 0

  backup_id         = rabbitmqbackup_backup.backlog.id
  manifest_checksum = rabbitmqbackup_backup.backlog.manifest_checksum

  restore_definitions = false
  on_nonempty_queue   = "append"

  lifecycle {
    # Turning put_back off and on again would publish the messages twice. Leave it on.
    prevent_destroy = true
  }
}

output "drained_messages" {
  value = rabbitmqbackup_backup.backlog.drained_messages
}
