# Brings back the messages that were published to one queue between two times,
# into a new queue beside it, where they can be reviewed before anyone acts on them.
#
#   terraform apply -var backup_id=nightly-2027-01-02 -var vhost=shop -var queue=orders \
#     -var from=2027-01-01T14:00:00Z -var until=2027-01-01T15:30:00Z
#
# It needs neither the source broker nor the state that took the backup. The
# target broker and the storage come from RABBITMQBACKUP_* variables.

variable "backup_id" {
  type = string
}

variable "vhost" {
  description = "The queue's virtual host, which must exist on the target."
  type        = string
}

variable "queue" {
  type = string
}

variable "from" {
  description = "The start of the window, in RFC 3339."
  type        = string
}

variable "until" {
  description = "The end of the window, in RFC 3339."
  type        = string
}

resource "rabbitmqbackup_restore" "review" {
  backup_id = var.backup_id
  queues    = { vhosts = [var.vhost], include = [var.queue] }

  # The publisher's clock; messages without a timestamp are left out.
  time_field        = "timestamp"
  time_window_start = var.from
  time_window_end   = var.until

  # The review queue gets no bindings, so live traffic stays out of it.
  queue_mapping         = { (var.queue) = "${var.queue}-review" }
  restore_definitions   = false
  create_missing_queues = true
  publish_mode          = "direct-to-queue"
}

output "to_review" {
  value = rabbitmqbackup_restore.review.plan.queues
}
