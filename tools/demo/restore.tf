resource "rabbitmqbackup_restore" "shop" {
  backup_id         = rabbitmqbackup_backup.shop.id
  manifest_checksum = rabbitmqbackup_backup.shop.manifest_checksum
}

output "restored_messages" {
  value = rabbitmqbackup_restore.shop.restored_messages
}
