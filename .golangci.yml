version: "2"

# .ci/run adds every build tag that the tests use.

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - godox
    - makezero
    - mirror
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests may use any package to set a scene.
      - path: _test\.go$
        linters: [depguard]
      # The broker's inner parts need not document every name.
      - path: ^(internal|cmd|integration|blobstore/(blobhome|claim|packs)|cluster/diskwatch)/
        linters: [revive]
        text: "^exported:"

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: error-return
        - name: error-naming
        - name: exported
          arguments: [disable-stuttering-check]
        - name: file-length-limit
          arguments: [{ max: 800 }]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code

    # Imports run down the table in docs/architecture.md. Each layer lists all that it may import of this
    # module, by prefix. A new package under internal/ is in the lowest layer until it is named in another.
    depguard:
      rules:
        client-users:
          list-mode: lax
          files:
            - "${base-path}/cmd/cloakroom/bench/**"
            - "${base-path}/cmd/cloakroom/internal/demo/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/client
            - github.com/cloakroom-mq/cloakroom/internal/system/
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        client:
          list-mode: lax
          files:
            - "${base-path}/client/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/client
            - github.com/cloakroom-mq/cloakroom/internal/link
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/rest
            - github.com/cloakroom-mq/cloakroom/internal/settings/spelling
            - github.com/cloakroom-mq/cloakroom/internal/system/wakeup
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/varint
            - github.com/cloakroom-mq/cloakroom/internal/wire
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        links:
          list-mode: lax
          files:
            - "${base-path}/internal/ferry/**"
            - "${base-path}/internal/link/**"
            - "${base-path}/internal/rest/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/internal/rest
            - github.com/cloakroom-mq/cloakroom/internal/link
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/system/wakeup
            - github.com/cloakroom-mq/cloakroom/internal/wire
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        broker:
          list-mode: lax
          files:
            - "${base-path}/broker/**"
            - "!${base-path}/broker/brokertest/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore$
            - github.com/cloakroom-mq/cloakroom/blobstore/blobhome
            - github.com/cloakroom-mq/cloakroom/blobstore/packs
            - github.com/cloakroom-mq/cloakroom/broker/internal/
            - github.com/cloakroom-mq/cloakroom/cluster
            - github.com/cloakroom-mq/cloakroom/internal/
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        front-ends:
          list-mode: lax
          files:
            - "${base-path}/internal/front/amqp/**"
            - "${base-path}/internal/front/api/**"
            - "${base-path}/internal/front/console/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/internal/linkdef
            - github.com/cloakroom-mq/cloakroom/blobstore$
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/blobstore/packs
            - github.com/cloakroom-mq/cloakroom/cluster
            - github.com/cloakroom-mq/cloakroom/cluster/diskwatch
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/auth
            - github.com/cloakroom-mq/cloakroom/internal/backup
            - github.com/cloakroom-mq/cloakroom/internal/definitions
            - github.com/cloakroom-mq/cloakroom/internal/access
            - github.com/cloakroom-mq/cloakroom/internal/admin
            - github.com/cloakroom-mq/cloakroom/internal/leader
            - github.com/cloakroom-mq/cloakroom/internal/relay
            - github.com/cloakroom-mq/cloakroom/internal/session
            - github.com/cloakroom-mq/cloakroom/journal
            - github.com/cloakroom-mq/cloakroom/queue
            - github.com/cloakroom-mq/cloakroom/internal/front/api
            - github.com/cloakroom-mq/cloakroom/internal/oauth$
            - github.com/cloakroom-mq/cloakroom/internal/front/certname
            - github.com/cloakroom-mq/cloakroom/internal/jsonform
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/settings
            - github.com/cloakroom-mq/cloakroom/internal/state$
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/varint
            - github.com/cloakroom-mq/cloakroom/internal/view
            - github.com/cloakroom-mq/cloakroom/internal/wire
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        services:
          list-mode: lax
          files:
            - "${base-path}/internal/backup/**"
            - "${base-path}/internal/definitions/**"
            - "${base-path}/cluster/diskwatch/**"
            - "${base-path}/internal/front/forward/**"
            - "${base-path}/internal/front/port/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/internal/linkdef
            - github.com/cloakroom-mq/cloakroom/blobstore$
            - github.com/cloakroom-mq/cloakroom/blobstore/blobhome
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/blobstore/packs
            - github.com/cloakroom-mq/cloakroom/cluster$
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/auth
            - github.com/cloakroom-mq/cloakroom/internal/access
            - github.com/cloakroom-mq/cloakroom/internal/front/certname
            - github.com/cloakroom-mq/cloakroom/internal/leader
            - github.com/cloakroom-mq/cloakroom/journal
            - github.com/cloakroom-mq/cloakroom/internal/jsonform
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/settings
            - github.com/cloakroom-mq/cloakroom/internal/state
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/varint
            - github.com/cloakroom-mq/cloakroom/internal/timetable
            - github.com/cloakroom-mq/cloakroom/internal/view
            - github.com/cloakroom-mq/cloakroom/internal/wire
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        linker:
          list-mode: lax
          files:
            - "${base-path}/internal/linker/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/internal/pemtext
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/ferry
            - github.com/cloakroom-mq/cloakroom/internal/leader
            - github.com/cloakroom-mq/cloakroom/internal/link
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/state$
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/view
            - github.com/cloakroom-mq/cloakroom/internal/wire
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        relay:
          list-mode: lax
          files:
            - "${base-path}/internal/relay/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/blobstore/packs
            - github.com/cloakroom-mq/cloakroom/internal/access
            - github.com/cloakroom-mq/cloakroom/internal/leader
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/session
            - github.com/cloakroom-mq/cloakroom/internal/state$
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/varint
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        admin:
          list-mode: lax
          files:
            - "${base-path}/internal/admin/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/internal/linkdef
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/access
            - github.com/cloakroom-mq/cloakroom/internal/leader
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/session
            - github.com/cloakroom-mq/cloakroom/internal/settings
            - github.com/cloakroom-mq/cloakroom/internal/state$
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/timetable
            - github.com/cloakroom-mq/cloakroom/internal/view
            - github.com/cloakroom-mq/cloakroom/internal/wire/field
            - github.com/cloakroom-mq/cloakroom/journal
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        session:
          list-mode: lax
          files:
            - "${base-path}/internal/session/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/blobstore/packs
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/access
            - github.com/cloakroom-mq/cloakroom/internal/leader
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/settings
            - github.com/cloakroom-mq/cloakroom/internal/state$
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/view
            - github.com/cloakroom-mq/cloakroom/internal/wire/field
            - github.com/cloakroom-mq/cloakroom/journal
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        leader:
          list-mode: lax
          files:
            - "${base-path}/internal/leader/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/blobstore/packs
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/access
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/settings
            - github.com/cloakroom-mq/cloakroom/internal/state$
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/timetable
            - github.com/cloakroom-mq/cloakroom/internal/view
            - github.com/cloakroom-mq/cloakroom/internal/wire/field
            - github.com/cloakroom-mq/cloakroom/journal
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        access:
          list-mode: lax
          files:
            - "${base-path}/internal/access/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/auth
            - github.com/cloakroom-mq/cloakroom/internal/oauth$
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/state$
            - github.com/cloakroom-mq/cloakroom/journal
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        packs:
          list-mode: lax
          files:
            - "${base-path}/blobstore/blobhome/**"
            - "${base-path}/blobstore/packs/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore$
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/blobstore/packs
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/varint
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        settings:
          list-mode: lax
          files:
            - "${base-path}/internal/settings/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/internal/linkdef
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/state$
            - github.com/cloakroom-mq/cloakroom/internal/wire/
            - github.com/cloakroom-mq/cloakroom/journal
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        view:
          list-mode: lax
          files:
            - "${base-path}/internal/linkdef/**"
            - "${base-path}/internal/view/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/wire/
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        state:
          list-mode: lax
          files:
            - "${base-path}/internal/state/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/internal/wire$
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/exchange
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/state/
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/varint
            - github.com/cloakroom-mq/cloakroom/internal/wire/
            - github.com/cloakroom-mq/cloakroom/journal
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        exchange:
          list-mode: lax
          files:
            - "${base-path}/exchange/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/internal/varint
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        cores:
          list-mode: lax
          files:
            - "${base-path}/journal/**"
            - "${base-path}/queue/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/internal/message
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/varint
            - github.com/cloakroom-mq/cloakroom/internal/wire/field
            - github.com/cloakroom-mq/cloakroom/queue
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        blobstore:
          list-mode: lax
          files:
            - "${base-path}/blobstore/**"
            - "!${base-path}/blobstore/blobhome/**"
            - "!${base-path}/blobstore/claim/**"
            - "!${base-path}/blobstore/packs/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore$
            - github.com/cloakroom-mq/cloakroom/blobstore/internal/
            - github.com/cloakroom-mq/cloakroom/internal/system/
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        cluster:
          list-mode: lax
          files:
            - "${base-path}/cluster/**"
            - "!${base-path}/cluster/diskwatch/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/cluster/internal/
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/varint
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]
        lowest:
          list-mode: lax
          files:
            - "${base-path}/internal/**"
            - "!${base-path}/internal/backup/**"
            - "!${base-path}/internal/definitions/**"
            - "!${base-path}/internal/access/**"
            - "!${base-path}/internal/admin/**"
            - "!${base-path}/internal/relay/**"
            - "!${base-path}/internal/leader/**"
            - "!${base-path}/internal/linkdef/**"
            - "!${base-path}/internal/linker/**"
            - "!${base-path}/internal/session/**"
            - "!${base-path}/internal/settings/**"
            - "!${base-path}/internal/state/**"
            - "!${base-path}/internal/view/**"
            - "!${base-path}/internal/ferry/**"
            - "!${base-path}/internal/link/**"
            - "!${base-path}/internal/rest/**"
            - "!${base-path}/internal/front/**"
            - "${base-path}/blobstore/claim/**"
          allow:
            - github.com/cloakroom-mq/cloakroom/blobstore/claim
            - github.com/cloakroom-mq/cloakroom/internal/system/
            - github.com/cloakroom-mq/cloakroom/internal/refusal
            - github.com/cloakroom-mq/cloakroom/internal/varint
            - github.com/cloakroom-mq/cloakroom/internal/wire/
          deny: [{ pkg: github.com/cloakroom-mq/cloakroom, desc: imports run downwards }]

        reply-codes:
          list-mode: lax
          files:
            - $all
            - "!${base-path}/client/**"
            - "!${base-path}/cmd/**"
            - "!${base-path}/internal/front/amqp/**"
            - "!${base-path}/internal/front/forward/**"
            - "!${base-path}/internal/ferry/**"
            - "!${base-path}/internal/link/**"
            - "!${base-path}/internal/rest/**"
            - "!${base-path}/internal/wire/*.go"
          deny:
            - { pkg: github.com/cloakroom-mq/cloakroom/internal/wire/reply, desc: only those who speak AMQP know its reply codes }
        raft:
          list-mode: lax
          files:
            - $all
            - "!${base-path}/cluster/**"
          deny:
            - { pkg: github.com/hashicorp/raft, desc: only cluster/ knows Raft }
        bbolt:
          list-mode: lax
          files:
            - $all
            - "!${base-path}/cluster/internal/raftlog/**"
            - "!${base-path}/internal/state/kv/**"
          deny:
            - { pkg: go.etcd.io/bbolt, desc: only the log and the state hold a database }
        cloud:
          list-mode: lax
          files:
            - $all
            - "!${base-path}/blobstore/*store/**"
            - "!${base-path}/integration/**"
          deny:
            - { pkg: github.com/Azure, desc: only a remote store links its SDK }
            - { pkg: github.com/minio, desc: only a remote store links its SDK }
            - { pkg: go.mongodb.org, desc: only a remote store links its SDK }
        no-sockets:
          list-mode: lax
          files:
            - "${base-path}/internal/access/**"
            - "${base-path}/internal/admin/**"
            - "${base-path}/internal/leader/**"
            - "${base-path}/internal/session/**"
            - "${base-path}/internal/state/**"
            - "${base-path}/exchange/**"
            - "${base-path}/journal/**"
            - "${base-path}/queue/**"
          deny:
            - { pkg: net$, desc: this layer has no sockets }
            - { pkg: net/http, desc: this layer has no sockets }
        no-files:
          list-mode: lax
          files:
            - "${base-path}/exchange/**"
            - "${base-path}/journal/**"
            - "${base-path}/queue/**"
          deny:
            - { pkg: os, desc: this layer does no I/O }
        no-locks:
          list-mode: lax
          files:
            - "${base-path}/journal/**"
            - "${base-path}/queue/**"
          deny:
            - { pkg: sync, desc: a core is deterministic }
