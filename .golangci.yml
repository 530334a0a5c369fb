version: "2"
run:
  build-tags: [cluster, soak]
linters:
  enable: [bodyclose, errorlint, gocritic, misspell, nolintlint, revive, rowserrcheck, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback # deferred; after a commit or an error it has nothing to add
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/quern-queue/quern]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
