# Delivers again the messages that arrived in a queue between two times, such as
# while a faulty consumer was dropping them. No other queue gets them. It needs a
# continuous backup that journals the queue (backup.journal.queues).
#
#   terraform apply -var backup_id=live -var vhost=shop -var queue=orders \
#     -var from=2027-01-04T14:00:00Z -var until=2027-01-04T14:20:00Z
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

variable "from" {
  description = "When the first dropped message arrived, in RFC 3339. If the queue had a backlog, that is before the deploy."
  type        = string
}

variable "until" {
  description = "When the deploy was rolled back, in RFC 3339."
  type        = string
}

resource "rabbitmqbackup_restore" "dropped" {
  backup_id         = var.backup_id
  queues            = { vhosts = [var.vhost], include = [var.queue] }
  time_field        = "arrived_at"
  time_window_start = var.from
  time_window_end   = var.until

  # The queue is live. The restored messages follow those that it has.
  restore_definitions = false
  on_nonempty_queue   = "append"
}

output "restored" {
  value = {
    messages  = rabbitmqbackup_restore.dropped.plan.total_messages
    uncertain = one(rabbitmqbackup_restore.dropped.plan.journal[*].uncertain_messages)
  }
}
