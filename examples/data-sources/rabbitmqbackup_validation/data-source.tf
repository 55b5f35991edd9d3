check "backup_is_intact" {
  data "rabbitmqbackup_validation" "latest" {
    deep = true
  }

  assert {
    condition     = data.rabbitmqbackup_validation.latest.valid
    error_message = join("\n", data.rabbitmqbackup_validation.latest.problems)
  }
}
