-- The model is not replicated, and has changed by the time that the task reads the statement.
-- @on 8.0.33 mariadb tidb
CREATE TABLE t (id INT PRIMARY KEY);
CREATE DATABASE outside_$db;
CREATE TABLE outside_$db.model (id INT PRIMARY KEY, v INT);
-- @pause
CREATE TABLE u LIKE outside_$db.model;
ALTER TABLE outside_$db.model ADD later INT FIRST;
INSERT INTO u VALUES (1, 2);
-- @resume
