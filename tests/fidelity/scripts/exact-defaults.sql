-- Defaults and labels keep every character and digit, in CREATE TABLE and in the rows that ALTER TABLE fills.
-- @on 8.0.33
CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a\\', 'b''\\b', x'c3a9') DEFAULT 'a\\', l CHAR(2) CHARSET latin1 DEFAULT x'e9');
INSERT INTO t (id) VALUES (1);
ALTER TABLE t ADD s VARCHAR(30) DEFAULT 1e20, ADD m VARCHAR(2) CHARSET latin1 DEFAULT x'e9',
  ADD j VARCHAR(9) DEFAULT 'a' '\0\n', ADD i VARCHAR(4) DEFAULT _latin1 x'e9', ADD k VARCHAR(20) DEFAULT '#masked#IF EXISTS#', MODIFY e ENUM('a\\', 'b''\\b', 'é') COMMENT '\\';
-- MySQL rounds a FLOAT's default to six digits at the table's next ALTER, so none follows these.
ALTER TABLE t ADD g FLOAT DEFAULT 16777215;
CREATE TABLE u (id INT PRIMARY KEY, f FLOAT DEFAULT 1.2345678);
INSERT INTO t (id, e) VALUES (2, 2);
