resource "rabbitmqbackup_series" "nightly" {
  backup_id = "nightly-${formatdate("YYYY-MM-DD", plantimestamp())}"
  labels    = { schedule = "nightly" }

  keep_daily  = 7
  keep_weekly = 4
}

output "last_run" {
  value = rabbitmqbackup_series.nightly.last_run
}
