data "rabbitmqbackup_definitions" "shop" {
  backup_id             = "before-upgrade"
  definitions_selection = { vhosts = ["shop"] }
}

output "queue_arguments" {
  value = { for queue in data.rabbitmqbackup_definitions.shop.queues : queue.name => jsondecode(queue.arguments_json) }
}
