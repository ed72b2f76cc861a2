-- An expression filter drops nothing while its column is absent.
-- @on 8.0.33 tidb
-- @task expression-filter: {odd: {schema: $db, table: t, insert-value-expr: 'flag = 1'}}
-- @instance expression-filters: [odd]
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1);
ALTER TABLE t ADD flag INT;
INSERT INTO t VALUES (2, 1), (3, 0);
-- @check SELECT SUM(id) = 4 FROM $db.t
DELETE FROM t WHERE id = 2;
ALTER TABLE t DROP flag;
INSERT INTO t VALUES (4);
