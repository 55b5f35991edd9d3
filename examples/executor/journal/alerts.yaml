groups:
  - name: rabbitmq-backup-journal
    rules:
      - alert: RabbitMQJournalAbsent
        expr: absent(rabbitmq_backup_journal_whole_until_timestamp_seconds)
        for: 5m
        annotations:
          summary: No journal job is running. Start it before its companion queues are full.
      - alert: RabbitMQJournalBehind
        expr: time() - rabbitmq_backup_journal_whole_until_timestamp_seconds > 120
        for: 2m
        annotations:
          summary: The journal of {{ $labels.queue }} is {{ $value | humanizeDuration }} behind. Look at the job's log, its storage and the broker.
      # A counter appears with its first gap, which increase() alone would miss.
      - alert: RabbitMQJournalGap
        expr: >-
          increase(rabbitmq_backup_journal_gaps_total[15m]) > 0
          or (rabbitmq_backup_journal_gaps_total unless rabbitmq_backup_journal_gaps_total offset 15m)
        annotations:
          summary: The journal of {{ $labels.queue }} has a gap ({{ $labels.reason }}). The job's log gives the remedy.
