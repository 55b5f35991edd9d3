data "rabbitmqbackup_backups" "nightly" {
  labels      = { schedule = "nightly" }
  keep_daily  = 7
  keep_weekly = 4
}

output "catalogue" {
  value = { for backup in data.rabbitmqbackup_backups.nightly.backups : backup.backup_id => backup.status }
}

output "expired" {
  value = data.rabbitmqbackup_backups.nightly.expired_ids
}
