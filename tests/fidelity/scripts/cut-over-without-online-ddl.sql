-- The copy is replicated like any other table, and the target follows the swap.
-- @on 8.0.33 tidb
-- @task online-ddl: false
CREATE TABLE t (id INT PRIMARY KEY, v INT);
INSERT INTO t VALUES (1, 1);
CREATE TABLE _t_gho LIKE t;
ALTER TABLE _t_gho ADD a INT;
INSERT INTO _t_gho (id, v) SELECT * FROM t;
RENAME TABLE t TO _t_20260102030405_del, _t_gho TO t;
INSERT INTO t VALUES (2, 2, 2);
CREATE TABLE _t_new LIKE t;
ALTER TABLE _t_new DROP v;
INSERT INTO _t_new SELECT id, a FROM t;
DROP TABLE t;
RENAME TABLE _t_new TO t;
INSERT INTO t VALUES (3, 3);
