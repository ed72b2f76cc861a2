# Uses each way of saying something that a task file has.
name: orders
task-mode: incremental
is-sharding: true
meta-schema: progress
timezone: "+08:00"
collation_compatible: strict
online-ddl: false
online-ddl-scheme: pt
ignore-checking-items: [auto_increment_ID]
target-database:
  host: tidb.example
  port: 4000
  user: writer
  password: 0123
  session:
    tidb_skip_utf8_check: 1
  security:
    ssl-ca: ca.pem
    ssl-ca-bytes: [80, 69, 77]
    ssl-key-base64: c2VjcmV0
mysql-instances:
  - source-id: east
    meta: {binlog-name: binlog.000002, binlog-pos: 1434, binlog-gtid: "00000000-0000-0000-0000-000000000001:1-6"}
    black-white-list: shards
    route-rules: [tables, databases]
    filter-rules: [keep-rows]
    expression-filters: [no-tests]
    mydumper-config-name: wide
    loader-config-name: old
    syncer-config-name: quick
    syncer-thread: 3
  - source-id: west
    route-rules: [tables]
    mydumper-thread: 2
    loader: {pool-size: 5}
    syncer: {batch: 7}
black-white-list:
  shards:
    do-dbs: ["shop_*"]
    ignore-tables:
      - {db-name: "~^shop_", tbl-name: "tmp*"}
routes:
  databases: &databases
    schema-pattern: "shop_*"
    target-schema: shop
  tables:
    <<: *databases
    table-pattern: "orders_*"
    target-table: orders
filters:
  keep-rows:
    schema-pattern: "shop_*"
    events: [truncate table, drop table]
    sql-pattern: ["^DROP\\s+VIEW"]
    action: Ignore
expression-filter:
  no-tests: {schema: shop_1, table: orders_1, insert-value-expr: "customer LIKE 'test%'"}
mydumpers:
  wide: {threads: 8}
loaders:
  old: {import-mode: sql, on-duplicate: ignore}
syncers:
  quick:
    checkpoint-flush-interval: 1
    worker-count: 32
