mode: backup
backup_id: "nightly-{timestamp}"
source:
  amqp_url: "amqp://backup:${RABBITMQ_PASSWORD}@localhost:5672/%2f"
  management_url: "http://localhost:15672"
  management_username: backup
  management_password: "${RABBITMQ_PASSWORD}"
storage:
  backend: filesystem
  path: /var/lib/rabbitmq-backup/backups
