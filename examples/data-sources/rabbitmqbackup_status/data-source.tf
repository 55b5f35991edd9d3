check "last_nights_backup" {
  data "rabbitmqbackup_status" "nightly" {
    labels  = { schedule = "nightly" }
    max_age = "26h"
  }

  assert {
    condition     = data.rabbitmqbackup_status.nightly.ok
    error_message = join("\n", data.rabbitmqbackup_status.nightly.problems)
  }
}
