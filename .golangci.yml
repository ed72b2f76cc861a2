version: "2"

run:
  build-tags: [integration, stock]
  timeout: 20m

linters:
  default: standard
  enable: [copyloopvar, errorlint, misspell, nolintlint, revive, rowserrcheck, unconvert]
  settings:
    staticcheck:
      # The defaults, without the quick-fix suggestions, which are matters of taste.
      checks: [all, -QF*, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022]
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # A method that implements an interface keeps its parameters' names.
      - linters: [revive]
        text: "^unused-parameter"

formatters:
  enable: [gofmt]
