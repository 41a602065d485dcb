version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    # A package imports only from the floors below its own: see docs/architecture.md.
    depguard:
      rules:
        floor-0:
          list-mode: lax
          files: ["**/contexts/**", "**/journal/**", "**/internal/**", "!**/internal/ledger/**", "!**/agents/**", "!**/models/**", "!**/devtools/**", "!**/server/**", "!**/service/**", "!$test"]
          allow:
            - github.com/deputy/deputy/internal
            - github.com/deputy/deputy/journal
          deny: &lower-floors-only
            - pkg: github.com/deputy/deputy
              desc: a package imports only from lower floors
        floor-1:
          list-mode: lax
          files: ["**/runtime/**", "!$test"]
          allow:
            - github.com/deputy/deputy/internal
            - github.com/deputy/deputy/contexts
            - github.com/deputy/deputy/journal
            - github.com/deputy/deputy/runtime
          deny: *lower-floors-only
        floor-2:
          list-mode: lax
          files: ["**/approval/*.go", "**/internal/ledger/**", "!**/examples/**", "!$test"]
          allow:
            - github.com/deputy/deputy/internal
            - github.com/deputy/deputy/journal
            - github.com/deputy/deputy/runtime
          deny: *lower-floors-only
        floor-3:
          files: ["**/bus/**", "**/plans/**", "**/memory/**", "**/tools/**", "**/models/**", "**/langchain/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/agents
            - pkg: github.com/deputy/deputy/service
            - pkg: github.com/deputy/deputy/server
            - pkg: github.com/deputy/deputy/devtools
        bus-on-floor-3:
          files: ["**/plans/**", "**/memory/**", "**/tools/**", "**/models/**", "**/langchain/**", "!$test"]
          deny: [{pkg: github.com/deputy/deputy/bus}]
        plans-on-floor-3:
          files: ["**/bus/**", "**/memory/**", "**/tools/**", "**/models/**", "**/langchain/**", "!$test"]
          deny: [{pkg: github.com/deputy/deputy/plans}]
        memory-on-floor-3:
          files: ["**/bus/**", "**/plans/**", "**/tools/**", "**/models/**", "**/langchain/**", "!$test"]
          deny: [{pkg: github.com/deputy/deputy/memory}]
        tools-on-floor-3:
          files: ["**/bus/**", "**/plans/**", "**/memory/**", "**/models/**", "**/langchain/**", "!$test"]
          deny: [{pkg: github.com/deputy/deputy/tools}]
        models-on-floor-3:
          files: ["**/bus/**", "**/plans/**", "**/memory/**", "**/tools/**", "**/langchain/**", "!$test"]
          deny: [{pkg: github.com/deputy/deputy/models}]
        langchain-on-floor-3:
          files: ["**/bus/**", "**/plans/**", "**/memory/**", "**/tools/**", "**/models/**", "!$test"]
          deny: [{pkg: github.com/deputy/deputy/langchain}]
        floor-4:
          files: ["**/agents/planner/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/agents/root
            - pkg: github.com/deputy/deputy/agents/executor
        floor-5:
          files: ["**/agents/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/service
            - pkg: github.com/deputy/deputy/server
            - pkg: github.com/deputy/deputy/devtools
            - pkg: github.com/deputy/deputy/bus
        floor-6:
          files: ["**/service/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/server
            - pkg: github.com/deputy/deputy/devtools
        eval-beside-server:
          files: ["**/eval/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/server
            - pkg: github.com/deputy/deputy/devtools
        server-beside-devtools:
          files: ["**/server/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/devtools
        devtools-beside-server:
          files: ["**/devtools/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/server
        root-beside-executor:
          files: ["**/agents/root/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/agents/executor
        executor-beside-root:
          files: ["**/agents/executor/**", "!$test"]
          deny:
            - pkg: github.com/deputy/deputy/agents/root

formatters:
  enable: [gofmt]
