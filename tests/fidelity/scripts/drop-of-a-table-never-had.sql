-- DROP TABLE IF EXISTS is logged for a table that only the target has.
-- @on 5.7 8.0.33 mariadb
-- @ignore theirs
CREATE TABLE t (id INT PRIMARY KEY);
-- @wait
-- @target CREATE TABLE $db.theirs (id INT PRIMARY KEY)
-- @target INSERT INTO $db.theirs VALUES (7)
DROP TABLE IF EXISTS theirs, t;
-- @wait
-- @check SELECT COUNT(*) FROM $db.theirs
