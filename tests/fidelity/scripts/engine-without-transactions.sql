-- A row is written once only if the target's table can roll back.
-- @on 5.7 mysql
CREATE TABLE born (id INT PRIMARY KEY) ENGINE = MyISAM ROW_FORMAT = FIXED;
CREATE TABLE changed (id INT PRIMARY KEY);
INSERT INTO changed VALUES (1);
ALTER TABLE changed ADD n INT, ENGINE = MyISAM;
INSERT INTO born VALUES (1);
INSERT INTO changed VALUES (2, 2);
-- @wait
-- @check SELECT COUNT(*) = 2 FROM information_schema.tables WHERE table_schema = '$db' AND engine = 'InnoDB'
