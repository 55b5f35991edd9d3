# Feeds what the latest backup knows into another module. It only reads storage,
# which comes from RABBITMQBACKUP_* variables; it needs no broker.

data "rabbitmqbackup_manifest" "latest" {
  labels = { schedule = "nightly" }
}

data "rabbitmqbackup_definitions" "latest" {
  backup_id         = data.rabbitmqbackup_manifest.latest.backup_id
  manifest_checksum = data.rabbitmqbackup_manifest.latest.manifest_checksum
}

module "alerts" {
  source = "./alerts"

  queues   = data.rabbitmqbackup_manifest.latest.queues
  bindings = data.rabbitmqbackup_definitions.latest.bindings
}

output "alerts" {
  value = module.alerts.rules
}
