-- An upstream that copies a table's rows zeroes the dates that its session finds invalid, and logs none of that.
-- @on mysql
CREATE TABLE plain (id INT PRIMARY KEY, d DATE);
CREATE TABLE t (id INT PRIMARY KEY, d DATE, s TEXT, FULLTEXT (s));
CREATE TABLE u (id INT PRIMARY KEY, d DATETIME, s TEXT, FULLTEXT (s));
SET sql_mode = 'ALLOW_INVALID_DATES';
INSERT INTO plain VALUES (1, '2021-00-00');
INSERT INTO t VALUES (1, '2021-00-00', 'a'), (2, '2021-05-05', 'b');
INSERT INTO u VALUES (1, '2021-02-30', 'a');
SET sql_mode = 'STRICT_ALL_TABLES,NO_ZERO_IN_DATE';
-- @wait
OPTIMIZE TABLE plain, t, `u`;
INSERT INTO t VALUES (3, '2021-05-06', 'c');
