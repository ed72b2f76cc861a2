# Merges db1.tb and db2.tb into merged.tb. Start it with: dmctl start-task examples/task.yaml
name: merge
# Copy the rows that exist, then follow the binlog.
task-mode: all
# Each shard's DDL flows as soon as the target can serve all shards.
shard-mode: optimistic

target-database:
  host: 127.0.0.1
  port: 4000
  user: root
  password: ""

mysql-instances:
  - source-id: mysql-01
    block-allow-list: shards
    route-rules: [shard-tables, shard-databases]

block-allow-list:
  shards:
    do-dbs: ["db*"]

routes:
  shard-tables:
    schema-pattern: "db*"
    table-pattern: tb
    target-schema: merged
    target-table: tb
  shard-databases:
    schema-pattern: "db*"
    target-schema: merged
