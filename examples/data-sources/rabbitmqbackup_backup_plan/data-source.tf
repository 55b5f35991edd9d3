data "rabbitmqbackup_backup_plan" "backlog" {
  backup_id = "backlog-1"
  queues    = { include = ["orders.dead"] }
  drain     = ["orders.dead"]
}

# terraform show prints it with a saved plan.
output "drain_plan" {
  value = data.rabbitmqbackup_backup_plan.backlog.summary
}
