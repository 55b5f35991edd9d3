# terraform apply -invoke=action.rabbitmqbackup_backup.now
action "rabbitmqbackup_backup" "now" {
  config {
    queues = { vhosts = ["shop"] }
    labels = { reason = "manual" }
  }
}
