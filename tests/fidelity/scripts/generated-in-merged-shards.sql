-- While only one shard has widened a column, the target prints the other's otherwise. That is not the first shard's fault.
-- @on 8.0.33
-- @task shard-mode: optimistic
-- @task routes: {m: {schema-pattern: "$db", table-pattern: "s?", target-schema: "$db", target-table: m}}
-- @instance route-rules: [m]
-- @ignore s1 s2 m
CREATE TABLE s1 (id INT PRIMARY KEY, p DECIMAL(6,1), g VARCHAR(20) AS (CONCAT('$', p)) VIRTUAL);
CREATE TABLE s2 LIKE s1;
INSERT INTO s1 (id, p) VALUES (1, 1.5);
INSERT INTO s2 (id, p) VALUES (2, 2.5);
-- @start
-- @wait
ALTER TABLE s1 MODIFY p DECIMAL(8,2);
-- @wait
ALTER TABLE s2 MODIFY p DECIMAL(8,2);
-- @check SELECT GROUP_CONCAT(g ORDER BY id) = '$1.50,$2.50' FROM m
