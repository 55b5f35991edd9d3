apiVersion: v1
kind: ServiceAccount
metadata:
  name: rabbitmq-backup
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rabbitmq-backup
data:
  backup.yaml: |
    mode: backup
    backup_id: "nightly-{timestamp}"
    source:
      amqp_url: "amqp://backup:${RABBITMQ_PASSWORD}@rabbitmq:5672/%2f"
      management_url: "http://rabbitmq:15672"
      management_username: backup
      management_password: "${RABBITMQ_PASSWORD}"
    storage:
      backend: s3
      bucket: example-rabbitmq-backups
      region: eu-west-1
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rabbitmq-backup
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: rabbitmq-backup
          restartPolicy: Never
          terminationGracePeriodSeconds: 300
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            fsGroup: 65532
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: backup
              image: registry.example.com/rabbitmq-backup:0.1.0
              args: [backup, --config, /etc/rabbitmq-backup/backup.yaml]
              env:
                - name: XDG_STATE_HOME
                  value: /tmp/state
              envFrom:
                - secretRef:
                    name: rabbitmq-backup
              resources:
                requests:
                  cpu: "1"
                  memory: 256Mi
                limits:
                  memory: 512Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: config
                  mountPath: /etc/rabbitmq-backup
                  readOnly: true
                - name: spool
                  mountPath: /tmp
          volumes:
            - name: config
              configMap:
                name: rabbitmq-backup
            # Messages wait here for their upload, so it needs room for the compressed backlog.
            - name: spool
              emptyDir: {}
