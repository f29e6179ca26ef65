version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errchkjson
    - errorlint
    - exhaustive
    - gocritic
    - gocyclo
    - gosec
    - misspell
    - nilerr
    - nilnil
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocyclo:
      min-complexity: 22
    gosec:
      excludes:
        - G304 # reading the files that the caller names is the job
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # a table goes on after one row fails
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: (_test\.go|test/lab/)
        linters: [gosec]
        text: G(101|115|204|404|702|703|705) # tests make up secrets, start programs, copy files, echo requests, and are seeded on purpose
      - path: _test\.go
        linters: [gocritic]
        text: exitAfterDefer # an Example has no other way to fail
formatters:
  enable: [gofmt, goimports, golines]
  settings:
    golines:
      max-len: 120
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
