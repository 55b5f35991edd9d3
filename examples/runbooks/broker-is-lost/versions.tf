terraform {
  required_version = ">= 1.5"

  required_providers {
    rabbitmqbackup = { source = "terraform.local/local/rabbitmqbackup" }
  }
}
