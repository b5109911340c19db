-- Indexes of every kind, constraints that depend on them, and sampling.
CREATE TABLE t (k int, v text, r int4range, a int[], p point);
CREATE FUNCTION insert_rows(low int, high int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO t SELECT g, 'v' || g % 100, int4range(g, g + 3), ARRAY[g % 10, g % 37], point(g % 50, g / 50)
    FROM generate_series(low, high) g $$;
SELECT insert_rows(1, 2000);
DELETE FROM t WHERE k % 11 = 0;
CALL move_rows();
CREATE UNIQUE INDEX t_btree ON t (k) INCLUDE (v);
CREATE INDEX t_hash ON t USING hash (v);
CREATE INDEX t_gist ON t USING gist (r);
CREATE INDEX t_gin ON t USING gin (a);
CREATE INDEX CONCURRENTLY t_spgist ON t USING spgist (p);
CREATE INDEX t_brin ON t USING brin ((k + 0)) WITH (pages_per_range = 2);
CREATE INDEX t_partial ON t (upper(v)) WHERE k < 500;
SELECT insert_rows(2001, 7000);
SELECT insert_rows(7001, 7010);
UPDATE t SET v = 'changed', a = '{99}' WHERE k % 13 = 0;
CREATE VIEW index_results AS SELECT
    (SELECT ARRAY[count(*), sum(k)] FROM t WHERE k BETWEEN 1900 AND 2100) AS btree,
    (SELECT ARRAY[count(*), sum(k)] FROM t WHERE v = 'v13') AS hash,
    (SELECT ARRAY[count(*), sum(k)] FROM t WHERE r && '[1990,2010)') AS gist,
    (SELECT ARRAY[count(*), sum(k)] FROM t WHERE a @> '{99}' OR a @> '{3,5}') AS gin,
    (SELECT ARRAY[count(*), sum(k)] FROM t WHERE p <@ box '(0,30),(5,45)') AS spgist,
    (SELECT ARRAY[count(*), sum(k)] FROM t WHERE k + 0 BETWEEN 1500 AND 7005) AS brin,
    (SELECT ARRAY[count(*), sum(k)] FROM t WHERE upper(v) = 'V7' AND k < 500) AS partial,
    ARRAY(SELECT k FROM t ORDER BY k DESC LIMIT 3) AS last,
    ARRAY(SELECT k FROM t ORDER BY p <-> '(10.1,10.3)' LIMIT 3) AS nearest;
SET enable_seqscan = off;
TABLE index_results;
CALL move_rows();
SET enable_bitmapscan = off;
TABLE index_results;
RESET enable_bitmapscan;
SET enable_indexscan = off;
SET work_mem = '64kB';
TABLE index_results;
VACUUM t;
TABLE index_results;
RESET enable_indexscan;
DELETE FROM t WHERE k % 2 = 0;
CALL move_rows();
VACUUM ANALYZE t;
TABLE index_results;
REINDEX TABLE t;
REINDEX INDEX CONCURRENTLY t_btree;
TABLE index_results;
RESET enable_seqscan;

SET min_parallel_table_scan_size = 0;
SET maintenance_work_mem = '128MB';
CREATE INDEX t_parallel ON t (v, k);
SELECT count(*) FROM t WHERE v = 'changed' AND k > 0;
CREATE UNIQUE INDEX ON t ((k % 5000)) WHERE k IN (1, 5001); -- fails

SELECT count(*) FROM t TABLESAMPLE SYSTEM (100);
SELECT count(*) FROM t TABLESAMPLE BERNOULLI (100);
SELECT count(*) FROM t TABLESAMPLE SYSTEM (0);
SELECT count(*) BETWEEN 1200 AND 2000 FROM t TABLESAMPLE BERNOULLI (50) REPEATABLE (1);
SELECT (SELECT sum(k) FROM t TABLESAMPLE SYSTEM (50) REPEATABLE (2)) =
       (SELECT sum(k) FROM t TABLESAMPLE SYSTEM (50) REPEATABLE (2));

-- An index that is created in the transaction that changed the rows.
CREATE TABLE indexed_later AS SELECT g AS k FROM generate_series(1, 10) g;
CALL move_rows();
BEGIN;
INSERT INTO indexed_later VALUES (1), (11);
DELETE FROM indexed_later WHERE k = 1;
UPDATE indexed_later SET k = k WHERE k = 2;
CREATE UNIQUE INDEX ON indexed_later (k);
INSERT INTO indexed_later VALUES (1);
COMMIT;
INSERT INTO indexed_later VALUES (11); -- fails

CREATE TABLE booking (during int4range, EXCLUDE USING gist (during WITH &&));
INSERT INTO booking SELECT int4range(g * 10, g * 10 + 5) FROM generate_series(1, 50) g;
CALL move_rows();
INSERT INTO booking VALUES ('[12,13)'); -- fails
INSERT INTO booking VALUES ('[1,3)'), ('[2,4)'); -- fails
INSERT INTO booking VALUES ('[12,13)'), ('[16,18)') ON CONFLICT DO NOTHING;
UPDATE booking SET during = '[10,16)' WHERE during = '[10,15)';

CREATE TABLE deferred (k int UNIQUE DEFERRABLE INITIALLY DEFERRED);
INSERT INTO deferred SELECT generate_series(1, 20);
CALL move_rows();
UPDATE deferred SET k = k + 1;
BEGIN;
INSERT INTO deferred VALUES (5);
DELETE FROM deferred WHERE k = 5;
COMMIT;
INSERT INTO deferred VALUES (6); -- fails
SELECT count(*), sum(k) FROM deferred;
