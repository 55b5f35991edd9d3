# Rebuilds a lost broker from a nightly backup and a journal that ran past it.
# Stop the journal's job first.
#
#   terraform plan -out=recovery.tfplan -var nightly_id=nightly-20270105T020000Z \
#     -var 'journaled=["shop/orders"]'
#
# The target broker and the storage come from RABBITMQBACKUP_* variables.

variable "nightly_id" {
  description = "The newest nightly backup from before the loss."
  type        = string
}

variable "journaled" {
  description = "Each queue that the journal's job selects, as VHOST/QUEUE."
  type        = list(string)
}

variable "journal_labels" {
  description = "The labels of the journal's job."
  type        = map(string)
  default     = { job = "journal" }
}

variable "allow_partial" {
  description = "Restore what there is, if the plan finds a gap or an unread queue."
  type        = bool
  default     = false
}

variable "from" {
  description = "Where the journal begins, if the plan finds far more messages than a queue held. The plan suggests a time."
  type        = string
  default     = null
}

data "rabbitmqbackup_status" "journal" {
  labels = var.journal_labels
}

locals {
  journal = data.rabbitmqbackup_status.journal.series[0] # The newest.
}

resource "rabbitmqbackup_restore" "journal" {
  backup_id         = local.journal.backup_id
  as_of             = local.journal.journal.stored_until
  time_window_start = var.from
  allow_partial     = var.allow_partial

  lifecycle {
    # The journal of the new broker must not run this restore again.
    ignore_changes = [backup_id, as_of]
  }
}

resource "rabbitmqbackup_restore" "nightly" {
  backup_id     = var.nightly_id
  queues        = { exclude_in_vhost = var.journaled }
  allow_partial = var.allow_partial

  # The journal's definitions are newer, so they are written first and stay.
  on_conflict = "keep"
  depends_on  = [rabbitmqbackup_restore.journal]
}
