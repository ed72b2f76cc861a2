-- A whole number may be an integer or a double in JSON, and some servers print both alike.
-- @on 5.7 8.0.33
CREATE TABLE copied (id INT PRIMARY KEY, c JSON);
INSERT INTO copied VALUES (1, '3.0'), (2, '3'), (3, '1e20'), (4, '"3"'), (5, NULL), (6, '-0.5');
-- @start
CREATE TABLE t (id INT PRIMARY KEY, c FLOAT);
CREATE TABLE u (id INT PRIMARY KEY, c DOUBLE);
INSERT INTO t VALUES (1, 20210505120000.5), (2, 3), (3, 1.5), (4, 1e20);
INSERT INTO u SELECT * FROM t;
ALTER TABLE t MODIFY c JSON;
ALTER TABLE u MODIFY c JSON;
INSERT INTO t VALUES (5, '3.0');
