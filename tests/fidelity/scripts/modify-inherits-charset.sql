-- A column that is defined anew without a character set takes its table's, also where the target's table has another collation.
-- @on 8.0.33 mariadb
CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9) CHARACTER SET utf8mb3 COLLATE utf8mb3_bin) COLLATE utf8mb4_unicode_520_ci;
-- @target CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9) CHARACTER SET utf8 COLLATE utf8_bin) COLLATE utf8mb4_bin
INSERT INTO t VALUES (1, 'ü');
-- @start
-- @values-only t
ALTER TABLE t MODIFY s VARCHAR(12);
INSERT INTO t VALUES (2, '😀');
-- @check SELECT COLLATION(s) = 'utf8mb4_bin' FROM t WHERE id = 2
