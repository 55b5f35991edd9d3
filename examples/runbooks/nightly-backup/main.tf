# Takes one backup a night, and deletes those that have expired.
#
#   terraform apply -var "date=$(date -u +%F)"
#
# The source broker and the storage come from RABBITMQBACKUP_* variables.

variable "date" {
  description = "Names the backup. A new date takes a new one; the same date resumes it, or does nothing."
  type        = string
}

variable "vhosts" {
  description = "The virtual hosts to back up. Empty means all."
  type        = list(string)
  default     = []
}

variable "allow_partial_queues" {
  description = "Queues that may be unread or incomplete; * and ? are wildcards. Any other queue that falls short fails the night. Name it here and apply the same date again: that accepts the stored backup, and reads nothing."
  type        = list(string)
  default     = []
}

variable "keep_within" {
  description = "Also keep every backup within this time of the newest, such as \"14d\"."
  type        = string
  default     = null
}

variable "keep" {
  description = "How many backups to keep."
  type        = object({ last = optional(number), daily = optional(number), weekly = optional(number), monthly = optional(number) })
  default     = { daily = 7, weekly = 4, monthly = 12 }
}

locals {
  labels = { schedule = "nightly" }
}

# A new date replaces this resource; yesterday's backup stays in storage.
resource "rabbitmqbackup_backup" "nightly" {
  backup_id = "nightly-${var.date}"
  labels    = local.labels
  queues    = { vhosts = var.vhosts }

  allow_partial_queues = var.allow_partial_queues

  # Of each stream, store only what is new. Pruning keeps what later backups refer to.
  incremental = true
}

# Nothing expires until tonight's backup has succeeded.
data "rabbitmqbackup_backups" "nightly" {
  labels       = local.labels
  keep_last    = var.keep.last
  keep_daily   = var.keep.daily
  keep_weekly  = var.keep.weekly
  keep_monthly = var.keep.monthly
  keep_within  = var.keep_within

  depends_on = [rabbitmqbackup_backup.nightly]
}

resource "rabbitmqbackup_prune" "expired" {
  backup_ids = data.rabbitmqbackup_backups.nightly.expired_ids
}

output "short_queues" {
  description = "The queues that tonight's backup does not have whole, with their reason codes."
  value = [
    for q in rabbitmqbackup_backup.nightly.queues_with_caveats :
    { vhost = q.vhost, name = q.name, reason_code = q.reason_code } if contains(["partial", "unread"], q.status)
  ]
}

output "manifest_checksum" {
  description = "Keep it outside the backup's storage: it shows whether the backup has been altered."
  value       = rabbitmqbackup_backup.nightly.manifest_checksum
}
