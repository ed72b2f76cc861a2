-- An sql-pattern sees each clause as it was typed, without the backticks of the canonical text.
-- @on 8.0.33 mysql
-- @task filters: {keep: {schema-pattern: $db, sql-pattern: ['DROP\s+COLUMN\s+v'], action: Ignore}}
-- @instance filter-rules: [keep]
-- @values-only t
CREATE TABLE t (id INT PRIMARY KEY, v INT);
INSERT INTO t VALUES (1, 7);
ALTER TABLE t DROP  COLUMN v, ADD w INT DEFAULT 2;
INSERT INTO t VALUES (2, 3);
-- @check SELECT SUM(v) = 7 FROM $db.t
