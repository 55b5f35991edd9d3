# Fails when last night's backup is missing, short or damaged. It uses the ConfigMap of cronjob.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rabbitmq-backup-status
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rabbitmq-backup-status
spec:
  schedule: "0 8 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      # A check that hangs or cannot start must fail too.
      activeDeadlineSeconds: 900
      template:
        spec:
          serviceAccountName: rabbitmq-backup-status
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: status
              image: registry.example.com/rabbitmq-backup:0.1.0
              args: [status, --config, /etc/rabbitmq-backup/backup.yaml, --max-age, 26h]
              terminationMessagePolicy: FallbackToLogsOnError
              resources:
                requests:
                  cpu: 100m
                  memory: 128Mi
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
          volumes:
            - name: config
              configMap:
                name: rabbitmq-backup
