-- A target takes a random default only for a column that it has already. The old rows get their values by a resync.
-- @on mariadb
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
ALTER TABLE t ADD r DOUBLE DEFAULT (RAND());
ALTER TABLE t ADD u CHAR(36) NOT NULL DEFAULT (UUID());
INSERT INTO t (id) VALUES (3);
