# A nightly backup on eight pods. It takes its service account and its secret from cronjob.yaml, whose CronJob it replaces.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rabbitmq-backup-shards
data:
  backup.yaml: |
    mode: backup
    backup_id: "${JOB_NAME}-${JOB_COMPLETION_INDEX}"
    source:
      amqp_url: "amqp://backup:${RABBITMQ_PASSWORD}@rabbitmq:5672/%2f"
      management_url: "http://rabbitmq:15672"
      management_username: backup
      management_password: "${RABBITMQ_PASSWORD}"
      queues:
        shard: "${JOB_COMPLETION_INDEX}/8"
    storage:
      backend: s3
      bucket: example-rabbitmq-backups
      region: eu-west-1
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rabbitmq-backup-shards
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: 8
      parallelism: 8
      # A shard whose pod was lost is run again under the same backup_id.
      backoffLimitPerIndex: 1
      # One that left a queue unread is not: another read could only use up deliveries.
      podFailurePolicy:
        rules:
          - action: FailIndex
            onExitCodes:
              operator: In
              values: [3]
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
                - name: JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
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
                name: rabbitmq-backup-shards
            # Messages wait here for their upload, so it needs room for the compressed backlog.
            - name: spool
              emptyDir: {}
