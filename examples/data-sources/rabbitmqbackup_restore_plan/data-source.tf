check "could_restore_now" {
  data "rabbitmqbackup_restore_plan" "latest" {
    labels = { schedule = "nightly" }
  }

  assert {
    condition     = data.rabbitmqbackup_restore_plan.latest.restorable
    error_message = join("\n", data.rabbitmqbackup_restore_plan.latest.problems)
  }
}
