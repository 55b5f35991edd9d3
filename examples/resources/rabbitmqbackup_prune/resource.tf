data "rabbitmqbackup_backups" "all" {
  keep_last    = 3
  keep_daily   = 7
  keep_weekly  = 4
  keep_monthly = 12
}

resource "rabbitmqbackup_prune" "expired" {
  backup_ids = data.rabbitmqbackup_backups.all.expired_ids
}
