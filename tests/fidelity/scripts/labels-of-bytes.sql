-- MySQL 5.7 ends a label at a NUL. A binary ENUM may become one of text with the same labels.
-- @on 5.7 8.0.33 mariadb mysql
CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a\0b', 'x'), b ENUM('y', 'z') BYTE) CHARSET utf8mb4;
INSERT INTO t VALUES (1, 1, 2);
ALTER TABLE t ADD s SET('x', 'nul\0');
ALTER TABLE t MODIFY b ENUM('y', 'z') COLLATE utf8mb4_bin;
INSERT INTO t VALUES (2, 1, 1, 3);
