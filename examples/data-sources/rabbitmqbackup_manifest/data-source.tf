data "rabbitmqbackup_manifest" "latest" {
  labels = { schedule = "nightly" }
}

output "latest_backup" {
  value = {
    id       = data.rabbitmqbackup_manifest.latest.backup_id
    taken    = data.rabbitmqbackup_manifest.latest.created_at
    checksum = data.rabbitmqbackup_manifest.latest.manifest_checksum
  }
}
