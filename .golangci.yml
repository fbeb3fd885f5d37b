version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
  exclusions:
    presets:
      - std-error-handling
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        data-path-knows-no-temporal:
          files:
            - "**/internal/check/**"
            - "**/internal/commit/**"
            - "**/internal/connect/**"
            - "**/internal/database/**"
            - "**/internal/engine/**"
            - "**/internal/ledger/**"
            - "**/internal/sink/**"
            - "**/internal/source/**"
            - "**/internal/store/**"
            - "**/internal/transform/**"
          deny:
            - pkg: go.temporal.io
              desc: only workflows, activities and their callers use Temporal
        only-the-cli-embeds-the-server:
          files:
            - "!$test"
            - "!**/bench/**"
            - "!**/internal/cli/**"
            - "!**/internal/embedded/**"
          deny:
            - pkg: github.com/idemdata/idem/internal/embedded
              desc: it links the whole Temporal server

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
