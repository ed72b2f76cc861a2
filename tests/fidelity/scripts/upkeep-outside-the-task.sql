-- Statements about tables that are not replicated do nothing, whether or not they can be read.
-- @on 8.0.33 tidb
CREATE TABLE t (id INT PRIMARY KEY);
CREATE DATABASE outside_$db;
CREATE TABLE outside_$db.p (id INT PRIMARY KEY, spot POINT) AUTOEXTEND_SIZE = 4M;
CREATE TABLE outside_$db.parts (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
INSERT INTO outside_$db.p VALUES (1, POINT(1, 2));
ALTER TABLE outside_$db.parts ANALYZE PARTITION p0;
ALTER TABLE outside_$db.parts OPTIMIZE PARTITION p1;
INSERT INTO t VALUES (1);
