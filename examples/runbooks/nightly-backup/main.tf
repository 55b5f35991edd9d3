# Takes one backup a night, and deletes those that have expired.
#
#   terraform apply -var "date=$(date -u +%F)"
#
# The source broker and the storage come from RABBITMQBACKUP_* variables.

variable "date" {
  description = "Names the backup. A new date takes a new one; the same date resumes an interrupted one. To read the queues again after a partial night, add a letter, as in 2027-01-05b."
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

# Nothing is deleted until tonight's backup has succeeded.
resource "rabbitmqbackup_series" "nightly" {
  backup_id = "nightly-${var.date}"
  labels    = { schedule = "nightly" }
  queues    = { vhosts = var.vhosts }

  allow_partial_queues = var.allow_partial_queues

  # Of each stream, store only what is new. Pruning keeps what later backups refer to.
  incremental = true

  keep_last    = var.keep.last
  keep_daily   = var.keep.daily
  keep_weekly  = var.keep.weekly
  keep_monthly = var.keep.monthly
  keep_within  = var.keep_within
}

output "last_run" {
  description = "What the backup holds and lacks, and which backups were deleted."
  value       = rabbitmqbackup_series.nightly.last_run
}

output "manifest_checksum" {
  description = "Keep it outside the backup's storage: it shows whether the backup has been altered."
  value       = rabbitmqbackup_series.nightly.manifest_checksum
}
