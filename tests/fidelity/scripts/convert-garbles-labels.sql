-- CONVERT TO keeps the bytes of labels, which may then be other text.
CREATE TABLE plain (id INT PRIMARY KEY, e ENUM('a', 'b')) CHARSET latin1;
CREATE TABLE wider (id INT PRIMARY KEY, e SET('é', 'b')) CHARSET utf8;
CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a', 'é')) CHARSET latin1;
INSERT INTO plain VALUES (1, 'b');
INSERT INTO wider VALUES (1, 'é');
INSERT INTO t VALUES (1, 'a');
ALTER TABLE plain CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
ALTER TABLE wider CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
-- @told t garbled the labels of column `e`
ALTER TABLE t MODIFY e ENUM('a', 'é');
INSERT INTO t VALUES (2, 'é');
-- @dmctl binlog replace $task "ALTER TABLE $db.t CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, MODIFY e ENUM('a', 'é')"
