-- Statements that change many rows out of ctid order sort them first, which does not affect the result.
CREATE SCHEMA dml_sort;
SET search_path = dml_sort, public;
SET enable_hashjoin = off;
SET enable_mergejoin = off;

-- Returns true if the plan of `statement` sorts by ctid.
CREATE FUNCTION has_ctid_sort(statement text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT json) ' || statement INTO plan;
    RETURN plan @? '$.**."Sort Key"[*] ? (@ like_regex "ctid")';
END
$$;

CREATE TABLE t (k int PRIMARY KEY, v int, n serial) PARTITION BY RANGE (k);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (MINVALUE) TO (2000) USING ao_column;
CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (2000) TO (MAXVALUE) USING ao_row;
INSERT INTO t SELECT generate_series(1, 20000), 0;
CREATE TABLE h (k int PRIMARY KEY, v int, n serial) USING heap;
INSERT INTO h SELECT generate_series(1, 20000), 0;
CREATE TABLE s USING heap AS SELECT i * 7919 % 25013 AS k, i AS v FROM generate_series(1, 5000) i;
ANALYZE t, h, s;

-- Runs `statement`, a format string, on t and on the heap table h, and counts the rows that differ.
CREATE FUNCTION run_and_compare(statement text, OUT is_sorted boolean, OUT mismatch_count int8) LANGUAGE plpgsql AS $$
BEGIN
    is_sorted := has_ctid_sort(format(statement, 't'));
    EXECUTE format(statement, 't');
    EXECUTE format(statement, 'h');
    mismatch_count := count(*) FROM t FULL JOIN h USING (k) WHERE t IS DISTINCT FROM ROW(h.*)::t;
END
$$;
SELECT * FROM run_and_compare('UPDATE %s x SET v = s.v FROM s WHERE s.k = x.k');
SELECT * FROM run_and_compare('WITH u AS (UPDATE %s x SET (v, n) = (SELECT s.v + 1, -x.n) FROM s
                              WHERE s.k = x.k RETURNING x.v) SELECT sum(v) FROM u');
SELECT * FROM run_and_compare('DELETE FROM %s x USING s WHERE s.k = x.k AND s.v > 2500');

-- Inserted rows get their serial numbers in the source's order.
SELECT * FROM run_and_compare('MERGE INTO %s x USING s ON s.k = x.k WHEN MATCHED THEN UPDATE SET v = -s.v
                   WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)');

-- These statements depend on the order of their rows, so they are not sorted.
SELECT * FROM run_and_compare('MERGE INTO %s x USING (SELECT k + 30000 AS k FROM s ORDER BY k DESC) s ON s.k = x.k
                   WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k)');
SELECT * FROM run_and_compare('UPDATE %1$s x SET k = x.k + 1 FROM (SELECT k FROM %1$s ORDER BY k DESC OFFSET 0) s
                   WHERE s.k = x.k');
CREATE UNIQUE INDEX ON t2 (n) WHERE v = 7;
UPDATE t SET v = 7, n = k;
UPDATE h SET v = 7, n = k;
SELECT * FROM run_and_compare('UPDATE %s x SET n = x.n - 1 FROM (SELECT k FROM h ORDER BY k OFFSET 0) s
                   WHERE s.k = x.k');

-- A volatile function, in any clause, sees the rows that the statement has already changed.
CREATE FUNCTION get_v(relation regclass, key int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    result int;
BEGIN
    EXECUTE format('SELECT v FROM %s WHERE k = $1', relation) INTO result USING key;
    RETURN result;
END
$$;
SELECT * FROM run_and_compare('UPDATE %1$s x SET v = (SELECT get_v(%1$L, x.k - 1) + 1)
                   FROM generate_series(100, 2100) s WHERE s = x.k');
SELECT * FROM run_and_compare('UPDATE %1$s x SET v = 0 FROM generate_series(3000, 6500) s
                   WHERE s = x.k AND get_v(%1$L, x.k - 1) > s - x.k');
SELECT has_ctid_sort('UPDATE t SET v = random() FROM s WHERE s.k = t.k') AS volatile,
       has_ctid_sort('UPDATE t SET v = 0 FROM s WHERE s.k = t.k AND s.v < 10') AS few,
       has_ctid_sort('UPDATE t SET v = 0') AS in_order,
       has_ctid_sort('UPDATE t1 SET v = 0 FROM s WHERE s.k = t1.k') AS small,
       has_ctid_sort('UPDATE h SET v = 0 FROM s WHERE s.k = h.k') AS heap;

SET client_min_messages = warning;
DROP SCHEMA dml_sort CASCADE;
