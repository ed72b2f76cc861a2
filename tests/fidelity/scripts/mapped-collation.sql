-- A loose task replaces a collation that the target lacks, in the binlog's DDL as in the copy.
-- @on 8.0.33 tidb
CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)) COLLATE utf8mb4_unicode_520_ci;
INSERT INTO t VALUES (1, 'a');
-- @start
CREATE TABLE u LIKE t;
ALTER TABLE t ADD w VARCHAR(9) COLLATE utf8mb4_swedish_ci, MODIFY v VARCHAR(20);
INSERT INTO t VALUES (2, 'b', 'c');
INSERT INTO u VALUES (1, 'a');
