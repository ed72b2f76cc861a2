-- Statements on views reach nothing, not even RENAME TABLE, which does not say that it is about one.
-- @on 8.0.33 mysql
CREATE TABLE t (id INT PRIMARY KEY);
CREATE VIEW old AS SELECT id FROM t;
-- @start
CREATE OR REPLACE ALGORITHM=MERGE VIEW v AS SELECT id FROM t;
ALTER VIEW v AS SELECT id + 1 AS n FROM t;
RENAME TABLE v TO w, old TO kept;
RENAME TABLE w TO x;
DROP VIEW IF EXISTS x;
INSERT INTO t VALUES (1);
