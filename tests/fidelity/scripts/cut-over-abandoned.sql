-- A table that goes while it has a copy is kept only as long as the copy may take its place.
-- @on 8.0.33 tidb
-- @task online-ddl: true
CREATE TABLE a (id INT PRIMARY KEY);
CREATE TABLE b (id INT PRIMARY KEY, v INT);
CREATE TABLE c (id INT PRIMARY KEY, w INT);
INSERT INTO a VALUES (1);
INSERT INTO b VALUES (1, 1);
INSERT INTO c VALUES (1, 1);
CREATE TABLE _a_new LIKE a;
DROP TABLE a;
DROP TABLE _a_new;
CREATE TABLE _b_new LIKE b;
DROP TABLE b;
CREATE TABLE b (id INT PRIMARY KEY, other TEXT);
INSERT INTO b VALUES (1, 'anew');
DROP TABLE _b_new;
CREATE TABLE _c_gho LIKE c;
ALTER TABLE _c_gho ADD never INT;
ALTER TABLE c RENAME _c_del;
ALTER TABLE _c_del RENAME c;
DROP TABLE _c_gho;
INSERT INTO c VALUES (2, 2);
