variable "source_broker" {
  sensitive = true
}

variable "target_broker" {
  sensitive = true
}

provider "rabbitmqbackup" {
  source_broker = var.source_broker
  target_broker = var.target_broker
  storage       = { backend = "filesystem", path = "backups" }
}

resource "rabbitmqbackup_backup" "shop" {
  backup_id = "demo"
}

output "backed_up_messages" {
  value = rabbitmqbackup_backup.shop.total_messages
}
