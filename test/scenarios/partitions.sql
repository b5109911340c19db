-- Partitions, rows that move between them, inheritance, and parallel plans.
CREATE TABLE p (k int PRIMARY KEY, v text) PARTITION BY RANGE (k);
CREATE TABLE p_low PARTITION OF p FOR VALUES FROM (0) TO (1000);
CREATE TABLE p_heap PARTITION OF p FOR VALUES FROM (1000) TO (2000) USING heap;
CREATE TABLE p_rest PARTITION OF p DEFAULT PARTITION BY HASH (k);
CREATE TABLE p_even PARTITION OF p_rest FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE p_odd (dropped int, v text, k int NOT NULL);
ALTER TABLE p_odd DROP dropped;
ALTER TABLE p_rest ATTACH PARTITION p_odd FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE VIEW table_state AS
SELECT tableoid::regclass::text AS part, count(*), sum(k), md5(string_agg(v, ',' ORDER BY k)) FROM p GROUP BY 1 ORDER BY 1;
INSERT INTO p SELECT g, 'v' || g FROM generate_series(1, 12000) g;
COPY p FROM stdin;
0	copied
-1	copied
-2	copied
\.
CALL move_rows();
TABLE table_state;
UPDATE p SET k = k + 20000 WHERE k % 100 = 1;
DELETE FROM p WHERE k IN (5, 1005);
UPDATE p SET k = 5 WHERE k = 3000 RETURNING *, tableoid::regclass;
UPDATE p SET k = 1005 WHERE k = 6 RETURNING *, tableoid::regclass;
INSERT INTO p SELECT g * 101, 'upsert' FROM generate_series(1, 200) g ON CONFLICT (k) DO UPDATE SET v = p.v || excluded.v;
UPDATE p_low SET k = 5000 WHERE k = 7; -- fails
CREATE TABLE p_overlapping PARTITION OF p FOR VALUES FROM (2000) TO (3000); -- fails
CALL move_rows();
TABLE table_state;
ANALYZE p;
SELECT reltuples FROM pg_class WHERE oid = 'p'::regclass;

SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET min_parallel_index_scan_size = 0;
TABLE table_state;
SELECT count(*) FROM p a JOIN p b ON a.k = b.k + 1;
CREATE TABLE gathered AS SELECT * FROM p WHERE k % 2 = 0;
BEGIN;
INSERT INTO gathered SELECT * FROM p WHERE k < 100;
DELETE FROM gathered WHERE k > 9000;
SELECT count(*), sum(k) FROM gathered;
COMMIT;
RESET parallel_setup_cost;

ALTER TABLE p DETACH PARTITION p_low;
ALTER TABLE p ATTACH PARTITION p_low FOR VALUES FROM (0) TO (500); -- fails
ALTER TABLE p ATTACH PARTITION p_low FOR VALUES FROM (0) TO (1000);
ALTER TABLE p ADD z int DEFAULT 4;
SELECT sum(z) FROM p;
TRUNCATE p_rest;
DROP TABLE p_heap;
TABLE table_state;

CREATE TABLE parent (k int);
CREATE TABLE child (extra text) INHERITS (parent);
INSERT INTO parent VALUES (1), (2);
INSERT INTO child VALUES (2, 'a'), (3, 'b');
CALL move_rows();
UPDATE parent SET k = k * 10 WHERE k >= 2;
DELETE FROM ONLY parent WHERE k = 20;
SELECT tableoid::regclass, * FROM parent ORDER BY k;
SELECT k FROM parent ORDER BY k FOR UPDATE;
