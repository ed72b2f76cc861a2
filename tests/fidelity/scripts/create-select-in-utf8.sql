-- The server writes the CREATE of a CREATE TABLE ... SELECT in UTF-8, but a client's own in that layout is in the client's character set.
-- @on position
CREATE TABLE t (id INT PRIMARY KEY, `名` VARCHAR(9) DEFAULT 'é' COMMENT 'ü');
INSERT INTO t (id) VALUES (1);
SET character_set_client = latin1;
CREATE TABLE u SELECT * FROM t;
CREATE TABLE v ENGINE = MyISAM SELECT * FROM t;
CREATE TABLE `typed` (
  `id` int NOT NULL,
  `s` varchar(9) DEFAULT 'é'
);
INSERT INTO typed (id) VALUES (1);
