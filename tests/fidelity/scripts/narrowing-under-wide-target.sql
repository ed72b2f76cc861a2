-- A target that the operator has widened is not narrowed, so it does not cut or round the old values as the upstream does.
CREATE TABLE cut (id INT PRIMARY KEY, s VARCHAR(9));
CREATE TABLE rounded (id INT PRIMARY KEY, n DECIMAL(6,3));
CREATE TABLE recoded (id INT PRIMARY KEY, s VARCHAR(9) CHARACTER SET utf8mb4) CHARACTER SET latin1;
-- @target CREATE TABLE cut (id INT PRIMARY KEY, s VARCHAR(99))
-- @target CREATE TABLE rounded (id INT PRIMARY KEY, n DECIMAL(12,3))
-- @target CREATE TABLE recoded (id INT PRIMARY KEY, s VARCHAR(9)) CHARACTER SET utf8mb4
INSERT INTO cut VALUES (1, 'abcdefghi');
INSERT INTO rounded VALUES (1, 1.256);
INSERT INTO recoded VALUES (1, 'a😀');
-- @start
-- @ignore cut rounded recoded
-- @check SELECT COUNT(*) = 1 FROM cut, rounded, recoded
ALTER TABLE rounded MODIFY n DECIMAL(6,1);
SET sql_mode = '';
ALTER TABLE cut MODIFY s VARCHAR(3);
ALTER TABLE recoded MODIFY s VARCHAR(9);
-- @check SELECT s = 'abc' FROM cut
-- @check SELECT n = 1.3 FROM rounded
-- @check SELECT s = 'a?' FROM recoded
