-- INSERT, COPY, UPDATE, DELETE, MERGE, ON CONFLICT and RETURNING.
CREATE TABLE t (k int PRIMARY KEY, v text, n int DEFAULT 0, twice int GENERATED ALWAYS AS (n * 2) STORED);
INSERT INTO t SELECT g, 'v' || g FROM generate_series(1, 1000) g;
COPY t (k, v) FROM stdin;
1001	copied
1002	\N
\.
CALL move_rows();
UPDATE t SET n = n + 1 WHERE k % 3 = 0;
UPDATE t SET n = n + 1, v = v || '!' WHERE k = 3 RETURNING *, tableoid::regclass;
UPDATE t SET k = -k WHERE k BETWEEN 10 AND 20;
DELETE FROM t WHERE k = 6 RETURNING *;
DELETE FROM t WHERE k % 7 = 0;
DELETE FROM t WHERE k % 7 = 0;
CALL move_rows();
SELECT count(*), sum(k), sum(n), sum(twice), md5(string_agg(v, ',' ORDER BY k)) FROM t;

-- A join that matches a row many times changes it once.
UPDATE t SET n = n + 1 FROM generate_series(1, 3) g WHERE k <= 5;
DELETE FROM t USING generate_series(1, 3) g WHERE k = 2;
WITH a AS (UPDATE t SET n = 50 WHERE k = 1 RETURNING k), b AS (UPDATE t SET n = 50 WHERE k = 1 RETURNING k)
SELECT (SELECT count(*) FROM a) + (SELECT count(*) FROM b), n FROM t WHERE k = 1;
WITH deleted AS (DELETE FROM t WHERE k > 990 RETURNING k, v) INSERT INTO t SELECT k, upper(v) FROM deleted;
INSERT INTO t SELECT k + 5000, v FROM t;
CALL move_rows();

INSERT INTO t VALUES (1); -- fails
UPDATE t SET k = 3 WHERE k = 1; -- fails
INSERT INTO t SELECT 9000 + g % 50 FROM generate_series(1, 51) g; -- fails
INSERT INTO t VALUES (NULL); -- fails
INSERT INTO t VALUES (7, 'deleted before');
INSERT INTO t VALUES (1), (9001), (9001) ON CONFLICT DO NOTHING RETURNING k;
INSERT INTO t VALUES (1, 'a'), (9002, 'b') ON CONFLICT (k) DO UPDATE SET v = t.v || excluded.v RETURNING *;
INSERT INTO t VALUES (3, 'a') ON CONFLICT (k) DO UPDATE SET v = 'no' WHERE t.n > 100 RETURNING *;
INSERT INTO t VALUES (4), (4) ON CONFLICT (k) DO UPDATE SET n = 1; -- fails
INSERT INTO t VALUES (9003), (9003) ON CONFLICT (k) DO UPDATE SET n = 1; -- fails
INSERT INTO t SELECT generate_series(900, 1100) ON CONFLICT (k) DO UPDATE SET n = t.n + 100;
-- xmax = 0 distinguishes an upsert's inserts from its updates.
INSERT INTO t VALUES (5), (9004) ON CONFLICT (k) DO UPDATE SET n = 9 RETURNING k, xmax = 0 AS inserted;
CALL move_rows();

MERGE INTO t USING generate_series(1090, 1110) g ON k = g
WHEN MATCHED AND g % 2 = 0 THEN DELETE
WHEN MATCHED THEN UPDATE SET n = g
WHEN NOT MATCHED THEN INSERT VALUES (g, 'merged');
MERGE INTO t USING (VALUES (1), (1)) s (g) ON k = g WHEN MATCHED THEN UPDATE SET n = 0; -- fails
CALL move_rows();
SELECT count(*), sum(k), sum(n), sum(twice), md5(string_agg(v, ',' ORDER BY k)) FROM t;
COPY (SELECT * FROM t WHERE k BETWEEN 1 AND 9 ORDER BY k) TO stdout;

-- A row can be fetched by its ctid.
SELECT ctid AS row_ctid FROM t WHERE k = 100 \gset
SELECT * FROM t WHERE ctid = :'row_ctid';
SELECT k FROM t WHERE ctid >= :'row_ctid' AND ctid <= :'row_ctid';
SELECT count(*) FROM t WHERE ctid = '(4000000,1)';
DELETE FROM t WHERE ctid = :'row_ctid' RETURNING k;
SELECT count(*) FROM t WHERE ctid = :'row_ctid';
SELECT count(*) = count(DISTINCT ctid) FROM t;

CREATE TABLE single_row (k int);
INSERT INTO single_row VALUES (1);
CALL move_rows();
COPY single_row TO stdout;
BEGIN;
TRUNCATE single_row;
COPY single_row FROM stdin WITH (FREEZE);
2
\.
COMMIT;
TABLE single_row;
