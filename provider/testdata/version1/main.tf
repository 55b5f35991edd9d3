resource "rabbitmqbackup_backup" "named" {
  backup_id         = "first"
  labels            = { schedule = "nightly" }
  triggers          = { run = "1" }
  queues            = { vhosts = ["shop"], include = ["orders", "mail"], types = ["classic", "quorum"] }
  force_queues      = ["mail"]
  compression       = "lz4"
  delete_on_destroy = true
  timeouts          = { create = "1h" }
}

resource "rabbitmqbackup_backup" "generated" {
  queues = { vhosts = ["shop"] }

  depends_on = [rabbitmqbackup_backup.named]
}

resource "rabbitmqbackup_restore" "pinned" {
  backup_id         = rabbitmqbackup_backup.named.id
  manifest_checksum = rabbitmqbackup_backup.named.manifest_checksum

  triggers              = { drill = "1" }
  queues                = { include = ["orders"] }
  definitions_selection = { vhosts = ["shop"] }
  vhost_mapping         = { shop = "drill" }
  time_window_start     = "2020-01-01T00:00:00Z"
  verify                = "content"
}

resource "rabbitmqbackup_restore" "plain" {
  backup_id = rabbitmqbackup_backup.generated.id

  depends_on = [rabbitmqbackup_restore.pinned]
}

resource "rabbitmqbackup_prune" "expired" {
  backup_ids = ["older"]
}
