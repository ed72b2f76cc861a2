-- TiDB takes both for one table, so dropping or truncating one must leave the other's rows.
-- @on 8.0.33 tidb
-- @ignore Twin twin
CREATE TABLE twin (id INT PRIMARY KEY);
CREATE TABLE Twin (id INT PRIMARY KEY);
INSERT INTO twin VALUES (1);
INSERT INTO Twin VALUES (2);
TRUNCATE TABLE Twin;
DROP TABLE Twin;
INSERT INTO twin VALUES (3);
-- @wait
-- @check SELECT COUNT(*) = 2 FROM $db.twin WHERE id IN (1, 3)
