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

    # Imports point down the layers. Each rule lists what its layer may use of this module.
    depguard:
      rules:
        provider:
          list-mode: lax
          files: ["${config-path}/provider/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/provider
            - terraform-provider-rabbitmqbackup/engine
          deny: &upward
            - pkg: terraform-provider-rabbitmqbackup
              desc: imports must point down the layers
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
            - terraform-provider-rabbitmqbackup/engine/checkpoint
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        backup:
          list-mode: lax
          files: ["${config-path}/engine/backup/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/backup
            - terraform-provider-rabbitmqbackup/engine/restore
            - terraform-provider-rabbitmqbackup/engine/definitions
            - terraform-provider-rabbitmqbackup/engine/archive
            - terraform-provider-rabbitmqbackup/engine/checkpoint
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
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
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        restore-plan:
          list-mode: lax
          files: ["${config-path}/engine/restore/plan/**"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/restore/plan
            - terraform-provider-rabbitmqbackup/engine/restore/topology
            - terraform-provider-rabbitmqbackup/engine/restore/internal
            - terraform-provider-rabbitmqbackup/engine/definitions
            - terraform-provider-rabbitmqbackup/engine/archive
            - terraform-provider-rabbitmqbackup/engine/broker/amqp10
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/config
          deny:
            - pkg: terraform-provider-rabbitmqbackup
              desc: a plan is built from facts, with no client
            - pkg: context
              desc: a plan is built from facts, with no I/O
        definitions:
          list-mode: lax
          files: ["${config-path}/engine/definitions/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/definitions
            - terraform-provider-rabbitmqbackup/engine/archive
            - terraform-provider-rabbitmqbackup/engine/checkpoint
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        archive:
          list-mode: lax
          files: ["${config-path}/engine/archive/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/archive
            - terraform-provider-rabbitmqbackup/engine/checkpoint
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        checkpoint:
          list-mode: lax
          files: ["${config-path}/engine/checkpoint/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/checkpoint
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        broker:
          list-mode: lax
          files: ["${config-path}/engine/broker/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/broker
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        storage:
          list-mode: lax
          files: ["${config-path}/engine/storage/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/storage
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        event:
          list-mode: lax
          files: ["${config-path}/engine/event/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/event
            - terraform-provider-rabbitmqbackup/engine/reason
            - terraform-provider-rabbitmqbackup/engine/terminal
            - terraform-provider-rabbitmqbackup/engine/internal
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        config:
          list-mode: lax
          files: ["${config-path}/engine/config/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/engine/config
          deny: *upward
        internal:
          list-mode: lax
          files: ["${config-path}/engine/internal/**", "!$test"]
          deny: *upward
        # The tools judge the product, so they share no code with it.
        tools:
          list-mode: lax
          files: ["${config-path}/tools/**", "!$test"]
          allow:
            - terraform-provider-rabbitmqbackup/tools
          deny: *upward
