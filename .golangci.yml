version: "2"

run:
  build-tags: [integration, stock]
  timeout: 20m

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, misspell, nolintlint, revive, rowserrcheck, unconvert]
  settings:
    depguard:
      rules:
        # The floors of docs/architecture.md, from the lowest. Of our own packages, each may import its own and those below.
        base:
          files: ["**/dm/internal/base/**", "!$test"]
          list-mode: lax
          deny: &ours [{pkg: github.com/shardmerge/dm/dm/, desc: it is not on a floor below}]
          allow: [&base github.com/shardmerge/dm/dm/internal/base]
        sql:
          files: ["**/dm/internal/sql/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, &sql github.com/shardmerge/dm/dm/internal/sql]
        config:
          files: ["**/dm/internal/config/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, &config github.com/shardmerge/dm/dm/internal/config]
        db:
          files: ["**/dm/internal/db/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, &db github.com/shardmerge/dm/dm/internal/db]
        source:
          files: ["**/dm/internal/source/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, &source github.com/shardmerge/dm/dm/internal/source]
        target:
          files: ["**/dm/internal/target/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, *source, &target github.com/shardmerge/dm/dm/internal/target]
        lock:
          files: ["**/dm/pkg/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, *source, *target, &lock github.com/shardmerge/dm/dm/pkg]
        cluster:
          files: ["**/dm/internal/cluster/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, *source, *target, *lock, &pb github.com/shardmerge/dm/dm/pb, &cluster github.com/shardmerge/dm/dm/internal/cluster]
        replicate:
          files: ["**/dm/internal/replicate/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, *source, *target, *lock, *cluster, *pb, &replicate github.com/shardmerge/dm/dm/internal/replicate]
        check:
          files: ["**/dm/internal/check/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, *source, *target, *lock, *cluster, *replicate, *pb, &check github.com/shardmerge/dm/dm/internal/check]
        shardddl:
          files: ["**/dm/master/shardddl/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, *source, *target, *lock, *cluster, *replicate, *check, *pb, &shardddl github.com/shardmerge/dm/dm/master/shardddl]
        control:
          files: ["**/dm/internal/control/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, *source, *target, *lock, *cluster, *replicate, *check, *shardddl, *pb, &control github.com/shardmerge/dm/dm/internal/control]
        front:
          files: ["**/dm/internal/front/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*base, *sql, *config, *db, *source, *target, *lock, *cluster, *replicate, *check, *shardddl, *control, *pb, &front github.com/shardmerge/dm/dm/internal/front]
        flow:
          files: ["**/dm/internal/replicate/flow/*.go", "!$test"]
          deny:
            - {pkg: context, desc: flow is pure}
            - {pkg: database/sql, desc: flow is pure}
            - {pkg: net, desc: flow is pure}
            - {pkg: os, desc: flow is pure}
            - {pkg: sync, desc: flow is pure}
            - {pkg: go.etcd.io, desc: flow is pure}
            - {pkg: go.uber.org/zap, desc: flow is pure}
            - {pkg: github.com/shardmerge/dm/dm/internal/db, desc: flow is pure}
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
