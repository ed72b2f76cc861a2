-- The target's key is AUTO_RANDOM: in place of the upstream's key, or beside it.
-- @on 8.0.33 tidb
-- @values-only same beside
-- @target CREATE DATABASE IF NOT EXISTS $db
-- @target CREATE TABLE $db.same (id BIGINT AUTO_RANDOM PRIMARY KEY, v INT)
-- @target CREATE TABLE $db.beside (own BIGINT AUTO_RANDOM PRIMARY KEY, id BIGINT NOT NULL UNIQUE, v INT)
CREATE TABLE same (id BIGINT AUTO_INCREMENT PRIMARY KEY, v INT);
CREATE TABLE beside LIKE same;
INSERT INTO same (v) VALUES (1), (2);
INSERT INTO beside (v) VALUES (1), (2);
-- @start
-- @wait
INSERT INTO same (v) VALUES (3);
INSERT INTO beside (v) VALUES (3);
UPDATE same SET v = 9 WHERE id = 1;
UPDATE beside SET v = 9 WHERE id = 1;
ALTER TABLE same ADD w INT DEFAULT 4;
ALTER TABLE beside ADD w INT DEFAULT 4;
DELETE FROM same WHERE id = 2;
DELETE FROM beside WHERE id = 2;
