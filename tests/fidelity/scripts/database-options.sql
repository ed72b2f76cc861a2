-- What the target refuses of a whole database stops no table.
-- @on 8.0.33 tidb
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1);
ALTER DATABASE $db CHARACTER SET utf32;
INSERT INTO t VALUES (2);
