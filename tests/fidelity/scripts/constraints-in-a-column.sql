-- Servers differ in which checks and references they make, and which they read and ignore.
-- @on 5.7 8.0.33 9 mariadb mysql
SET foreign_key_checks = 0;
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE t (id INT PRIMARY KEY, n INT CHECK (n > 0), p INT REFERENCES parent (id), CHECK (n < 9));
INSERT IGNORE INTO t VALUES (1, 1, 1), (2, -1, 1), (3, 9, 1);
ALTER TABLE t ADD m INT CHECK (m > 0);
ALTER TABLE t ADD q INT REFERENCES parent (id), ADD CONSTRAINT small_id CHECK (id < 9);
INSERT IGNORE INTO t VALUES (4, 1, 1, 1, 1), (5, 1, 1, -1, 1), (9, 1, 1, 1, 1);
