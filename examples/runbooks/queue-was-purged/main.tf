# Gives a queue back what it held at a moment, such as just before a purge. It
# needs a continuous backup that journals the queue (backup.journal.queues).
#
#   terraform apply -var backup_id=live -var vhost=shop -var queue=orders \
#     -var as_of=2027-01-04T14:02:00Z
#
# The backup's job can keep running. The target broker and the storage come from
# RABBITMQBACKUP_* variables.

variable "backup_id" {
  description = "The continuous job's backup_id."
  type        = string
}

variable "vhost" {
  type = string
}

variable "queue" {
  type = string
}

variable "as_of" {
  description = "A time just before the purge, in RFC 3339."
  type        = string
}

variable "from" {
  description = "Where to begin, if the plan finds far more messages than the queue held. The plan suggests a time."
  type        = string
  default     = null
}

resource "rabbitmqbackup_restore" "purged" {
  backup_id         = var.backup_id
  queues            = { vhosts = [var.vhost], include = [var.queue] }
  as_of             = var.as_of
  time_window_start = var.from

  # The queue is still there, and may have newer messages. The restored ones follow them.
  restore_definitions = false
  on_nonempty_queue   = "append"
}

output "restored" {
  value = {
    messages       = rabbitmqbackup_restore.purged.plan.total_messages
    recorded_depth = one(rabbitmqbackup_restore.purged.plan.journal[*].recorded_depth)
  }
}
