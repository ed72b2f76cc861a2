-- A table that is created LIKE another gets that table as it was then, with its partitions.
-- @on 5.7 8.0.33
CREATE TABLE t (id INT PRIMARY KEY, v INT, KEY i (v)) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN MAXVALUE);
INSERT INTO t VALUES (1, 1), (11, 2);
-- @pause
ALTER TABLE t ADD c INT DEFAULT 5, ADD KEY slow (v, id);
CREATE TABLE u LIKE t;
ALTER TABLE t ADD later INT;
CREATE TABLE w LIKE u;
DROP TABLE t;
INSERT INTO u VALUES (1, 2, 3), (12, 3, 4);
INSERT INTO w SELECT * FROM u;
ALTER TABLE u TRUNCATE PARTITION low;
-- @resume
