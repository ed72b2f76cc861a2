-- Up to MySQL 8.0.20 a YEAR has no bit among a table map's signs, and 5.7 logs no signs at all.
-- @on mysql
CREATE TABLE t (id INT PRIMARY KEY, y YEAR, a INT, b INT UNSIGNED, z YEAR, c TINYINT, d BIGINT UNSIGNED);
INSERT INTO t VALUES (1, 2020, -5, 4000000000, 0, -1, 18446744073709551615), (2, 1901, -6, 1, 2155, -128, 0);
UPDATE t SET a = -7, b = 4000000001 WHERE id = 2;
