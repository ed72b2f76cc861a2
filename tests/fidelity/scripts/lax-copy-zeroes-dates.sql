-- A lax ALTER that copies the rows zeroes invalid dates in columns that it does not name. So does filling a copy that is swapped in.
-- @task online-ddl: true
SET sql_mode = 'ALLOW_INVALID_DATES';
CREATE TABLE no_month (id INT PRIMARY KEY, d DATE, s VARCHAR(9));
CREATE TABLE no_day (id INT PRIMARY KEY, d DATETIME(3));
CREATE TABLE no_leap (id INT PRIMARY KEY, d DATE);
CREATE TABLE keyless (d DATE);
CREATE TABLE swapped (id INT PRIMARY KEY, d DATE);
CREATE TABLE valid (id INT PRIMARY KEY, d DATE);
INSERT INTO no_month VALUES (1, '2021-00-07', 'a'), (2, '2021-05-05', 'b');
INSERT INTO no_day VALUES (1, '2021-04-31 10:00:00.5');
INSERT INTO no_leap VALUES (1, '1900-02-29');
INSERT INTO keyless VALUES ('2021-05-00'), ('2021-05-05');
INSERT INTO swapped VALUES (1, '2021-00-00');
INSERT INTO valid VALUES (1, '2000-02-29'), (2, '0000-00-00');
-- @wait
SET sql_mode = 'NO_ZERO_IN_DATE';
ALTER TABLE no_month MODIFY s VARCHAR(5);
ALTER TABLE keyless ADD n INT, ALGORITHM = COPY;
ALTER TABLE valid ADD n INT, ALGORITHM = COPY;
CREATE TABLE _swapped_gho LIKE swapped;
INSERT IGNORE INTO _swapped_gho SELECT * FROM swapped;
RENAME TABLE swapped TO _swapped_del, _swapped_gho TO swapped;
DROP TABLE _swapped_del;
SET sql_mode = '';
ALTER TABLE no_day ENGINE = MyISAM;
ALTER TABLE no_leap FORCE, ALGORITHM = COPY;
INSERT INTO no_month VALUES (3, '2021-05-06', 'c');
