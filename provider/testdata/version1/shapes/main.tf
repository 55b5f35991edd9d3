# Objects as modules write them: from typed variables, maps, sets and other resources.

variable "selection" {
  type    = object({ vhosts = set(string), include = optional(list(string)), min_messages = optional(number) })
  default = { vhosts = ["depot"] }
}

variable "no_selection" {
  type    = object({ vhosts = list(string) })
  default = null
}

variable "no_timeouts" {
  type    = object({ create = string })
  default = null
}

variable "timeouts" {
  type    = map(string)
  default = { create = "1h", read = "5m" }
}

variable "queue" {
  sensitive = true
  default   = "orders"
}

variable "generation" {
  default = 1
}

resource "terraform_data" "limit" {
  triggers_replace = var.generation
  input            = "2h"
}

resource "rabbitmqbackup_backup" "typed" {
  backup_id = "typed"
  queues    = var.selection
  timeouts  = var.timeouts
}

resource "rabbitmqbackup_backup" "converted" {
  backup_id = "converted"
  queues    = { vhosts = toset(["depot"]), include = [var.queue, 2027], exclude = [], types = null, min_messages = "1" }
  timeouts  = {}

  depends_on = [rabbitmqbackup_backup.typed]
}

resource "rabbitmqbackup_restore" "referring" {
  backup_id             = rabbitmqbackup_backup.typed.id
  queues                = rabbitmqbackup_backup.typed.queues
  definitions_selection = var.no_selection
  timeouts              = var.no_timeouts
}

resource "rabbitmqbackup_restore" "ignoring" {
  backup_id             = rabbitmqbackup_backup.converted.id
  queues                = { include = var.generation == 1 ? ["orders"] : ["2027"] }
  definitions_selection = tomap({ vhosts = ["depot"] })
  on_nonempty_queue     = "append"
  timeouts              = { create = terraform_data.limit.output }

  depends_on = [rabbitmqbackup_restore.referring]

  lifecycle {
    ignore_changes = [queues.include]
  }
}

resource "rabbitmqbackup_prune" "expired" {
  backup_ids = ["older"]
  timeouts   = { create = "10m", read = null }
}

data "rabbitmqbackup_manifest" "typed" {
  backup_id = rabbitmqbackup_backup.typed.id
  timeouts  = { read = "1m" }
}

output "selection" {
  value = rabbitmqbackup_backup.typed.queues
}

output "messages" {
  value = data.rabbitmqbackup_manifest.typed.total_messages
}
