resource "rabbitmqbackup_backup" "before_upgrade" {
  backup_id = "before-upgrade"
  labels    = { reason = "upgrade" }

  queues = {
    vhosts  = ["shop"]
    include = ["orders-*"]
  }

  timeouts = { create = "1h" }
}
