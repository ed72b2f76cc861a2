-- Servers compute some expressions differently: MariaDB garbles this literal. That shows in old rows, new rows and copied rows.
-- @on mariadb
CREATE TABLE copied (id INT PRIMARY KEY, g VARCHAR(20) AS (IF(id > 1, _utf8mb4'ü', '')) STORED);
INSERT INTO copied (id) VALUES (1), (2);
-- @target CREATE TABLE copied (id INT PRIMARY KEY, g VARCHAR(20) AS (IF(id > 1, 'ü', '')) STORED)
-- @start
CREATE TABLE old (id INT PRIMARY KEY);
CREATE TABLE new (id INT PRIMARY KEY, g VARCHAR(20) AS (IF(id > 1, _utf8mb4'ü', NULL)) STORED);
CREATE TABLE keyless (id INT, g VARCHAR(20) AS (IF(id > 1, _utf8mb4'ü', '')) VIRTUAL);
CREATE TABLE alike (id INT PRIMARY KEY, g VARCHAR(20) AS (IF(id > 1, 'ü', NULL)) VIRTUAL);
INSERT INTO old VALUES (1), (2);
INSERT INTO new (id) VALUES (1);
INSERT INTO alike (id) VALUES (1), (2);
ALTER TABLE alike ADD h INT AS (id + 1) VIRTUAL;
-- @told copied generated column `g`
ALTER TABLE old ADD g VARCHAR(20) AS (IF(id > 1, _utf8mb4'ü', '')) VIRTUAL;
-- @told old generated column `g`
INSERT INTO new (id) VALUES (2), (3);
-- @told new generated column `g`
INSERT INTO keyless (id) VALUES (1), (2);
-- @told keyless generated column `g`
INSERT INTO new (id) VALUES (4);
-- @check SELECT COUNT(*) = 4 FROM new
-- @target ALTER TABLE old DROP g
-- @target ALTER TABLE old ADD g VARCHAR(20)
-- @target ALTER TABLE new DROP g
-- @target ALTER TABLE new ADD g VARCHAR(20)
-- @target ALTER TABLE copied DROP g
-- @target ALTER TABLE copied ADD g VARCHAR(20)
-- @values-only old new copied
DROP TABLE keyless;
-- @dmctl resync $task
INSERT INTO new (id) VALUES (5);
