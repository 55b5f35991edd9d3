mode: backup
backup_id: journal
labels: {job: journal}
source:
  amqp_url: "amqp://backup:${RABBITMQ_PASSWORD}@localhost:5672/%2f"
  management_url: "http://localhost:15672"
  management_username: backup
  management_password: "${RABBITMQ_PASSWORD}"
  queues:
    include: ["orders*"]
backup:
  stop_at_current_depth: false
  journal:
    queues: ["orders*"]
metrics:
  port: 8080
  bind_address: 127.0.0.1
storage:
  backend: filesystem
  path: /var/lib/rabbitmq-backup/backups
