terraform {
  required_version = ">= 1.5"

  required_providers {
    rabbitmqbackup = { source = "terraform.local/local/rabbitmqbackup" }
  }
}

variable "password" {
  type      = string
  sensitive = true
}

provider "rabbitmqbackup" {
  source_broker = {
    amqp_url            = "amqp://backup:${replace(urlencode(var.password), "+", "%20")}@rabbitmq.example.com:5672"
    management_url      = "http://rabbitmq.example.com:15672"
    management_username = "backup"
    management_password = var.password
  }

  storage = {
    backend = "s3"
    bucket  = "rabbitmq-backups"
    prefix  = "production"
  }
}
