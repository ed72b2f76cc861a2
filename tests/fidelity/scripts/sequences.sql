-- MariaDB logs a sequence's changes as rows of a table.
-- @on mariadb
-- @ignore early late
CREATE SEQUENCE early NOCACHE;
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (NEXTVAL(early));
-- @start
CREATE SEQUENCE late START WITH 100 CACHE 2;
INSERT INTO t VALUES (NEXTVAL(early)), (NEXTVAL(late)), (NEXTVAL(late)), (NEXTVAL(late));
ALTER SEQUENCE late RESTART 200;
INSERT INTO t VALUES (NEXTVAL(late));
DROP SEQUENCE early;
INSERT INTO t VALUES (7);
