-- TiDB cannot hold these defaults, indexes and types as they are written, but it can hold the rows.
-- @on 9 tidb
-- @values-only t
CREATE TABLE t (id INT PRIMARY KEY, j JSON, x TEXT DEFAULT ('x'), KEY ((JSON_VALUE(j, '$.a' RETURNING UNSIGNED))), v VECTOR(2));
INSERT INTO t (id, j) VALUES (1, '{"a": 1}');
ALTER TABLE t ADD y TEXT DEFAULT ('é'), ADD a JSON NOT NULL DEFAULT (JSON_ARRAY()), ADD b VARBINARY(3) DEFAULT x'ff00fe', ADD w VECTOR,
  ADD KEY k ((JSON_VALUE(j, '$.b' RETURNING CHAR(5) NULL ON EMPTY)));
ALTER TABLE t DROP KEY k;
INSERT INTO t (id, j) VALUES (2, '{"a": 2}');
