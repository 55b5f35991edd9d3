# Moves topology and messages from RabbitMQ 3.13 to quorum queues on 4.x.
# Both brokers and the storage come from RABBITMQBACKUP_* variables.
#
#   terraform apply                 definitions only, while the applications run
#   terraform apply -var passes=1   the cut-over, once they are stopped
#   terraform apply -var passes=2   whatever has reached the old cluster since
#
# A pass REMOVES the messages from the old cluster; its backup keeps a copy. If a
# pass fails, stop the client that it names, and apply again with the same number.

variable "passes" {
  description = "How many times the messages have been moved, counting this apply. Raise it by one at a time."
  type        = number
  default     = 0
}

variable "stream_passes" {
  description = "The later passes whose new stream entries are appended to the new cluster's streams. A pass that finds any asks to be added."
  type        = set(number)
  default     = []
}

variable "vhosts" {
  description = "The virtual hosts to move. Empty means all."
  type        = list(string)
  default     = []
}

variable "queue_types" {
  type    = map(string)
  default = { "*" = "quorum" }
}

variable "queue_arguments" {
  description = "What the plan's refusals ask for, such as { urgent = { x-max-priority = null } }."
  type        = any
  default     = {}
}

variable "on_conflict" {
  description = "Set it to keep once definitions have been changed on the new cluster."
  type        = string
  default     = "fail"
}

# The definitions go ahead of each pass, so that a change which is refused stops it
# before a message is removed. No queue is this deep, so this backup reads none.
resource "rabbitmqbackup_backup" "definitions" {
  queues            = { vhosts = var.vhosts, min_messages = 1e15 }
  triggers          = { passes = var.passes }
  delete_on_destroy = true
}

resource "rabbitmqbackup_restore" "definitions" {
  backup_id         = rabbitmqbackup_backup.definitions.id
  manifest_checksum = rabbitmqbackup_backup.definitions.manifest_checksum

  definitions_selection = { vhosts = var.vhosts }
  queue_types           = var.queue_types
  queue_arguments       = var.queue_arguments
  on_conflict           = var.on_conflict
}

resource "rabbitmqbackup_backup" "pass" {
  count      = var.passes
  depends_on = [rabbitmqbackup_restore.definitions]

  backup_id     = "migration-${count.index + 1}"
  queues        = { vhosts = var.vhosts, types = ["classic", "quorum"] }
  drain         = ["*"]
  require_quiet = true
}

resource "rabbitmqbackup_restore" "pass" {
  count = var.passes

  backup_id         = rabbitmqbackup_backup.pass[count.index].id
  manifest_checksum = rabbitmqbackup_backup.pass[count.index].manifest_checksum

  restore_definitions = false
  on_nonempty_queue   = "append"
  verify              = "content"

  lifecycle {
    # A pass that was destroyed and applied again would publish its messages twice.
    prevent_destroy = true
  }
}

# A stream cannot be drained, so streams are copied. A later pass reads only what is new.
resource "rabbitmqbackup_backup" "streams" {
  count      = var.passes
  depends_on = [rabbitmqbackup_restore.definitions]

  queues        = { vhosts = var.vhosts, types = ["stream"] }
  incremental   = true
  require_quiet = true
}

resource "rabbitmqbackup_restore" "streams" {
  count = min(var.passes, 1)

  backup_id         = rabbitmqbackup_backup.streams[0].id
  manifest_checksum = rabbitmqbackup_backup.streams[0].manifest_checksum

  restore_definitions = false
}

locals {
  streams = rabbitmqbackup_backup.streams
  # The old cluster's own clock tells which entries a pass has not copied yet.
  copied_until = [for pass in local.streams : coalesce(pass.last_stored_at, 0)]
  passes_with_stragglers = [
    for i, pass in local.streams : i + 1
    if i > 0 && (local.copied_until[i] > local.copied_until[max(i - 1, 0)] || pass.total_messages > local.streams[max(i - 1, 0)].total_messages)
  ]
}

resource "rabbitmqbackup_restore" "stream_stragglers" {
  for_each   = { for pass in var.stream_passes : pass => pass - 1 }
  depends_on = [rabbitmqbackup_restore.streams]

  backup_id         = local.streams[each.value].id
  manifest_checksum = local.streams[each.value].manifest_checksum

  restore_definitions = false
  on_nonempty_queue   = "append"
  time_field          = "stored_at"
  time_window_start   = local.copied_until[each.value - 1] + 1

  lifecycle {
    prevent_destroy = true
  }
}

output "copied_stream_entries" {
  value = sum(concat([0], rabbitmqbackup_restore.streams[*].restored_messages, values(rabbitmqbackup_restore.stream_stragglers)[*].restored_messages))

  precondition {
    condition     = length(setsubtract(local.passes_with_stragglers, var.stream_passes)) == 0
    error_message = "The old cluster's streams have entries that the new cluster lacks. To append them, set stream_passes = ${jsonencode(local.passes_with_stragglers)} and apply again."
  }
}

output "moved_messages" {
  description = "For each pass. The old cluster's queues were empty and unused when the last pass ended."
  value       = rabbitmqbackup_restore.pass[*].restored_messages
}

output "report" {
  description = "Lists each definition that was changed or left out. Read it with: terraform output -raw report"
  value       = rabbitmqbackup_restore.definitions.report
  # It has no secret. This keeps every plan and apply from printing all of it.
  sensitive = true
}
