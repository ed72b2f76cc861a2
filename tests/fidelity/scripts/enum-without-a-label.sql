-- A session without strict mode stores an unknown label as the number 0, which prints as ''.
-- @on 8.0.33
SET sql_mode = '';
CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a', 'b'), v INT);
CREATE TABLE bag (e ENUM('a', 'b'), v INT);
INSERT INTO t VALUES (1, 'unknown', 0), (2, 'a', 0);
INSERT INTO bag VALUES ('unknown', 1), ('unknown', 2);
-- @wait
INSERT INTO t VALUES (3, 'unknown', 0);
UPDATE t SET e = 'unknown', v = 1;
UPDATE bag SET v = 3 WHERE v = 1;
DELETE FROM bag WHERE v = 2;
-- @check SELECT SUM(e + 0) = 0 FROM $db.t
