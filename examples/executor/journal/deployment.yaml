apiVersion: v1
kind: ServiceAccount
metadata:
  name: rabbitmq-backup
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rabbitmq-backup-journal
data:
  journal.yaml: |
    mode: backup
    backup_id: journal
    labels: {job: journal}
    source:
      amqp_url: "amqp://backup:${RABBITMQ_PASSWORD}@rabbitmq:5672/%2f"
      management_url: "http://rabbitmq:15672"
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
      bind_address: 0.0.0.0
    storage:
      backend: s3
      bucket: example-rabbitmq-backups
      region: eu-west-1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rabbitmq-backup-journal
spec:
  # Only one job can run a backup. Messages wait in the broker while the pod is replaced.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: rabbitmq-backup-journal}
  template:
    metadata:
      labels: {app: rabbitmq-backup-journal}
    spec:
      serviceAccountName: rabbitmq-backup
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
          args: [backup, --config, /etc/rabbitmq-backup/journal.yaml]
          ports:
            - {name: metrics, containerPort: 8080}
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
            name: rabbitmq-backup-journal
        # Messages wait here for their upload, so it needs room for the compressed backlog.
        - name: spool
          emptyDir: {}
