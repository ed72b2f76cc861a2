-- The row with the invalid date is still on its way to the target when the rebuild is read.
-- @on 5.7 8.0.33 tidb
SET sql_mode = 'ALLOW_INVALID_DATES';
CREATE TABLE t (id INT PRIMARY KEY, d DATE, s TEXT, FULLTEXT (s));
-- @start
-- @pause
INSERT INTO t VALUES (1, '2021-02-30', 'a');
SET sql_mode = DEFAULT;
OPTIMIZE TABLE t;
-- @resume
