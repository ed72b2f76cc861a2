-- The names that the tools give the old table do not always say whose it is.
-- @on 5.7 8.0.33 tidb
-- @task online-ddl: true
CREATE TABLE t (id INT PRIMARY KEY, v INT);
INSERT INTO t VALUES (1, 1), (2, 2);
-- @start
CREATE TABLE _t_gho LIKE t;
ALTER TABLE _t_gho ADD a INT DEFAULT 1;
INSERT INTO _t_gho (id, v) SELECT id, v FROM t;
RENAME TABLE t TO _t_20260102030405_del, _t_gho TO t;
DROP TABLE _t_20260102030405_del;
INSERT INTO t VALUES (3, 3, 3);
-- @wait
CREATE TABLE __t_new (id INT PRIMARY KEY, v INT, a INT DEFAULT 1);
ALTER TABLE __t_new CHANGE v w INT;
INSERT INTO __t_new SELECT * FROM t;
RENAME TABLE t TO __t_old, __t_new TO t;
DROP TABLE __t_old;
INSERT INTO t VALUES (4, 4, 4);
-- @wait
CREATE TABLE _forced_gho LIKE t;
ALTER TABLE _forced_gho DROP a;
INSERT INTO _forced_gho SELECT id, w FROM t;
ALTER TABLE t RENAME _forced_del;
ALTER TABLE _forced_gho RENAME t;
DROP TABLE _forced_del;
INSERT INTO t VALUES (5, 5);
-- @wait
CREATE TABLE _t_new LIKE t;
ALTER TABLE _t_new ADD b INT;
INSERT INTO _t_new (id, w) SELECT * FROM t;
DROP TABLE t;
RENAME TABLE _t_new TO t;
INSERT INTO t VALUES (6, 6, 6);
