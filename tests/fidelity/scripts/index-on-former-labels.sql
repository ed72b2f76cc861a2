-- When an ENUM or SET becomes a string, MySQL may cut its index to the bytes of the packed value. MariaDB does not.
-- @on 5.7 9 mariadb mysql
CREATE TABLE t (id INT PRIMARY KEY, cut ENUM('abc', 'd') CHARSET latin1, whole ENUM('a', 'd') CHARSET latin1, wide SET('abc', 'd') CHARSET utf8mb4,
  stays ENUM('abc', 'd') CHARSET latin1, many SET('a0', 'a1', 'a2', 'a3', 'a4', 'a5', 'a6', 'a7', 'b0', 'b1', 'b2', 'b3', 'b4', 'b5', 'b6', 'b7', 'c0', 'c1', 'c2', 'c3', 'c4', 'c5', 'c6', 'c7', 'd0', 'd1', 'd2', 'd3', 'd4', 'd5', 'd6', 'd7', 'e0', 'e1', 'e2', 'e3', 'e4', 'e5', 'e6', 'e7') CHARSET utf8mb4,
  KEY (cut), KEY (whole), KEY (wide), KEY (stays), KEY (many));
INSERT INTO t VALUES (1, 'abc', 'a', 'abc,d', 'd', 'a0,e7');
ALTER TABLE t MODIFY cut VARCHAR(9) CHARSET latin1, MODIFY whole VARCHAR(9) CHARSET latin1, MODIFY wide VARCHAR(9) CHARSET utf8mb4,
  MODIFY many VARCHAR(150) CHARSET utf8mb4;
INSERT INTO t VALUES (2, 'x', 'x', 'x', 'abc', 'x');
