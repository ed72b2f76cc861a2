-- TiDB changes a column's character set only on the way through another type.
-- @on 8.0.33 tidb
CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9) CHARSET latin1, b TEXT, c VARCHAR(9), KEY (a));
INSERT INTO t VALUES (1, 'é€', 'é😀', 'é');
ALTER TABLE t MODIFY a VARCHAR(9) CHARSET utf8mb3, MODIFY b BLOB, MODIFY c VARCHAR(20) CHARSET latin1;
INSERT INTO t VALUES (2, '中', x'ff', 'ü');
