version: "2"

run:
  build-tags: [disable_grpc_modules]
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [terraform-provider-rabbitmqbackup]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - dupl
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - gosec
    - importas
    - intrange
    - makezero
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests and the test bed hold made-up credentials and talk only to servers that they start.
      - path: (_test\.go$|^tools/)
        linters: [gosec]

  settings:
    gocognit:
      min-complexity: 25
    gosec:
      excludes:
        - G104 # errcheck's job.
        - G115 # Wire formats convert between integer sizes on purpose.
        - G304 # Users name the files that the product reads.
    nolintlint:
      require-explanation: true
      require-specific: true

    importas:
      # The codec shares its name with the client, broker/amqp091.
      alias:
        - pkg: terraform-provider-rabbitmqbackup/engine/message/amqp091
          alias: content

    # Imports point down the layers. Each rule lists what its files may use of this module.
    # A name allows its subpackages too, unless it ends in "$".
    depguard:
      rules:
        provider:
          list-mode: lax
          files: ["${config-path}/provider/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/provider
            - terraform-provider-rabbitmqbackup/engine
          deny: &upward
            - {pkg: terraform-provider-rabbitmqbackup, desc: imports must point down the layers}
        executor:
          list-mode: lax
          files: ["${config-path}/executor/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/executor
            - terraform-provider-rabbitmqbackup/engine
          deny: *upward
        remote:
          list-mode: lax
          files: ["${config-path}/engine/remote/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine
          deny: *upward
        engine:
          list-mode: lax
          files: ["${config-path}/engine/*.go", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/backup
            - terraform-provider-rabbitmqbackup/engine/restore
            - terraform-provider-rabbitmqbackup/engine/definitions
            - terraform-provider-rabbitmqbackup/engine/archive
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *upward
        backup:
          list-mode: lax
          files: ["${config-path}/engine/backup/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/backup
            - terraform-provider-rabbitmqbackup/engine/restore/routing
            - terraform-provider-rabbitmqbackup/engine/definitions
            - terraform-provider-rabbitmqbackup/engine/archive
            - terraform-provider-rabbitmqbackup/engine/checkpoint
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/message
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *upward
        restore:
          list-mode: lax
          files: ["${config-path}/engine/restore/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/restore
            - terraform-provider-rabbitmqbackup/engine/definitions
            - terraform-provider-rabbitmqbackup/engine/archive
            - terraform-provider-rabbitmqbackup/engine/checkpoint
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/message
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *upward
        # No broker client, and no storage backend.
        archive:
          list-mode: lax
          files: ["${config-path}/engine/archive/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/archive
            - terraform-provider-rabbitmqbackup/engine/message
            - terraform-provider-rabbitmqbackup/engine/storage$
            - terraform-provider-rabbitmqbackup/engine/storage/storagetest
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *upward
        checkpoint:
          list-mode: lax
          files: ["${config-path}/engine/checkpoint/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/storage$
            - terraform-provider-rabbitmqbackup/engine/internal
          deny: *upward
        broker:
          list-mode: lax
          files: ["${config-path}/engine/broker/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/message
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *upward
        storage:
          list-mode: lax
          files: ["${config-path}/engine/storage/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/internal
          deny: *upward
        event:
          list-mode: lax
          files: ["${config-path}/engine/event/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *upward
        config:
          list-mode: lax
          files: ["${config-path}/engine/config/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        leaves:
          list-mode: lax
          files: ["${config-path}/engine/internal/**", "${config-path}/engine/reason/**", "${config-path}/engine/terminal/**", "!$test"]
          deny: *upward
        # Pure packages use this one, so it must stay free of clients.
        broker-facts:
          list-mode: lax
          files: ["${config-path}/engine/broker/*.go", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *upward
        # These decide from facts.
        plan:
          list-mode: lax
          files: ["${config-path}/engine/restore/plan/**", "${config-path}/engine/restore/topology/*.go", "${config-path}/engine/restore/routing/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/restore/plan
            - terraform-provider-rabbitmqbackup/engine/broker/safety
            - terraform-provider-rabbitmqbackup/engine/restore/topology$
            - terraform-provider-rabbitmqbackup/engine/restore/routing
            - terraform-provider-rabbitmqbackup/engine/definitions
            - terraform-provider-rabbitmqbackup/engine/archive/manifest
            - terraform-provider-rabbitmqbackup/engine/broker$
            - terraform-provider-rabbitmqbackup/engine/message
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/internal/phash
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: &io
            - {pkg: terraform-provider-rabbitmqbackup, desc: this package does no I/O and uses no client}
            - {pkg: context, desc: this package does no I/O}
            - {pkg: os, desc: this package does no I/O}
            - {pkg: net/http, desc: this package does no I/O}
            - {pkg: net$, desc: this package does no I/O}
        definitions:
          list-mode: lax
          files: ["${config-path}/engine/definitions/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/broker$
            - terraform-provider-rabbitmqbackup/engine/broker/safety
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *io
        safety:
          list-mode: lax
          files: ["${config-path}/engine/broker/safety/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/broker$
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *io
        manifest:
          list-mode: lax
          files: ["${config-path}/engine/archive/manifest/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/archive/manifest$
            - terraform-provider-rabbitmqbackup/engine/message
            - terraform-provider-rabbitmqbackup/engine/storage$
            - terraform-provider-rabbitmqbackup/engine/config
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *io
        message:
          list-mode: lax
          files: ["${config-path}/engine/message/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/message
            - terraform-provider-rabbitmqbackup/engine/config$
            - terraform-provider-rabbitmqbackup/engine/internal/wire
            - terraform-provider-rabbitmqbackup/engine/terminal
          deny: *io
        amqp091-go:
          list-mode: lax
          files: ["$all", "!$test", "!${config-path}/engine/broker/amqp091/**", "!${config-path}/tools/**"]
          deny:
            - {pkg: github.com/rabbitmq/amqp091-go, desc: use engine/broker/amqp091}
        # The tools judge the product, so they share no code with it.
        tools:
          list-mode: lax
          files: ["${config-path}/tools/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/tools
          deny: *upward
