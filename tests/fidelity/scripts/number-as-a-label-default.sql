-- MySQL 9 takes the number for a label, and earlier releases for a position.
-- @on 8.4 9 mysql
CREATE TABLE t (id INT PRIMARY KEY, e ENUM('2', '1') DEFAULT 1);
INSERT INTO t (id) VALUES (1);
ALTER TABLE t ADD s SET('2', '1') DEFAULT 1;
INSERT INTO t (id) VALUES (2);
