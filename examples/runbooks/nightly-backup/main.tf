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
}

# Nothing expires until tonight's backup has succeeded.
data "rabbitmqbackup_backups" "nightly" {
  labels       = local.labels
  keep_last    = var.keep.last
  keep_daily   = var.keep.daily
  keep_weekly  = var.keep.weekly
  keep_monthly = var.keep.monthly

  depends_on = [rabbitmqbackup_backup.nightly]
}

resource "rabbitmqbackup_prune" "expired" {
  backup_ids = data.rabbitmqbackup_backups.nightly.expired_ids
}

output "manifest_checksum" {
  description = "Keep it outside the backup's storage: it shows whether the backup has been altered."
  value       = rabbitmqbackup_backup.nightly.manifest_checksum
}
