# Derives a depth alert for each queue from its backlog when it was backed up.

variable "queues" {
  type = list(object({ vhost = string, name = string, message_count = number }))
}

variable "bindings" {
  type = list(object({ vhost = string, source = string, destination = string, destination_type = string }))
}

locals {
  feeders = {
    for binding in var.bindings : "${binding.vhost}/${binding.destination}" => binding.source...
    if binding.destination_type == "queue"
  }
}

output "rules" {
  value = {
    for queue in var.queues : "${queue.vhost}/${queue.name}" => {
      max_depth = max(100, 2 * queue.message_count)
      fed_by    = distinct(lookup(local.feeders, "${queue.vhost}/${queue.name}", []))
    }
  }
}
