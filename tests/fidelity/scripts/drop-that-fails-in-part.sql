-- MySQL 5.7 drops the tables that it can, and logs the whole statement with its error.
-- @on 5.7
CREATE TABLE t (id INT PRIMARY KEY);
CREATE TABLE child (id INT PRIMARY KEY, t INT, KEY fk (t), CONSTRAINT fk FOREIGN KEY (t) REFERENCES t (id));
CREATE TABLE spare (id INT PRIMARY KEY);
CREATE TABLE again (id INT PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
INSERT INTO child VALUES (1, 1);
INSERT INTO again VALUES (1);
-- @pause
-- @fails
DROP TABLE t, spare, again;
INSERT INTO t VALUES (3);
ALTER TABLE t ADD v INT;
CREATE TABLE again (id INT PRIMARY KEY, v INT);
INSERT INTO again VALUES (1, 1);
-- @resume
