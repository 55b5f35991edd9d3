# The next apply takes the configuration as it stands, and no new backup.
terraform import rabbitmqbackup_backup.before_upgrade before-upgrade
