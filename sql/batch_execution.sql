-- Which plan nodes run in batches, which blocks they read, and that their results equal a heap table's.
CREATE SCHEMA batches;
CREATE SCHEMA batches_heap;
SET search_path = batches, public;
SET max_parallel_workers_per_gather = 0;

CREATE TABLE batches_heap.t AS
SELECT i AS id, i / 1000 AS day, i % 7 AS kind, (i * 7919 % 100003) AS scattered,
       (i % 1000 * 0.25)::numeric(8, 2) AS price, nullif('name ' || i % 50, 'name 0') AS name
FROM generate_series(0, 99999) i;
CREATE TABLE t USING ao_column WITH (bloom_columns = scattered) AS TABLE batches_heap.t;
CREATE TABLE days AS SELECT i AS day, i / 30 AS month FROM generate_series(0, 89) i;

CREATE TABLE p (LIKE t) PARTITION BY LIST (kind);
CREATE TABLE p0 PARTITION OF p FOR VALUES IN (0, 1, 2) USING ao_column;
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (3) USING heap;
CREATE TABLE p2 PARTITION OF p DEFAULT USING ao_row;
INSERT INTO p TABLE t;
CREATE VIEW batches_heap.p AS TABLE batches_heap.t;
ANALYZE t, p, days, batches_heap.t;

-- Returns the plan nodes and counters of `query`, and whether its rows equal those of the heap table.
CREATE FUNCTION explain_and_compare(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    digest text := format('SELECT count(*) || '' rows'', sum(hashtext(r::text)) FROM (%s) r', query);
    line text;
    actual record;
    expected record;
BEGIN
    FOR line IN EXECUTE 'EXPLAIN (ANALYZE, COSTS off, TIMING off, SUMMARY off) ' || query LOOP
        CONTINUE WHEN line !~ 'actual|Blocks [A-Z]|Disk Usage|Batch Filter|  Filter|Join Type';
        RETURN NEXT regexp_replace(line, ' \(actual.*|(?<=Disk Usage):.*|:.*SubPlan.*|(?<=avg\()t\.', '');
    END LOOP;
    EXECUTE digest INTO actual;
    SET LOCAL search_path = batches_heap, batches;
    EXECUTE digest INTO expected;
    SET LOCAL search_path = batches, public;
    RETURN NEXT actual."?column?" || CASE WHEN actual::text = expected::text THEN ', as on heap' ELSE ', WRONG' END;
END $$;
\pset tuples_only on
\pset format unaligned
SET yezzey.debug_vector = require;

-- Blocks are skipped by bounds, lists and bloom filters.
SELECT explain_and_compare('SELECT id FROM t WHERE id BETWEEN 20000 AND 20009');
SELECT explain_and_compare('SELECT id FROM t WHERE id IN (5, 99999) OR day > 200');
SELECT explain_and_compare('SELECT id FROM t WHERE scattered = 7919');
SELECT explain_and_compare('SELECT id FROM t WHERE price IS NULL');

-- Blocks in which every row qualifies are aggregated from their statistics.
SELECT explain_and_compare('SELECT count(*), count(name), min(price), max(id) FROM t');
SELECT explain_and_compare('SELECT count(*), min(id) FROM t WHERE id >= 30000');

SELECT explain_and_compare('SELECT kind, name, sum(price * 2), count(DISTINCT day) FROM t GROUP BY 1, 2 HAVING avg(id) > 50000');
SELECT explain_and_compare('SELECT DISTINCT upper(name) FROM t');
SELECT explain_and_compare('SELECT name, avg(price), bool_or(id = 3) FROM p GROUP BY 1');

-- Grouping sets combine the groups of one partial aggregate, hashed or sorted.
SELECT explain_and_compare('SELECT kind, name, grouping(name), avg(price), stddev(price), count(*) FILTER (WHERE id > 9) FROM t GROUP BY CUBE (1, 2) HAVING max(day) > 3');
SELECT explain_and_compare('SELECT day / 10, kind, sum(price) FROM p GROUP BY ROLLUP (1, 2) ORDER BY 1, 2');
SELECT explain_and_compare('SELECT kind, count(*), sum(price) FROM t WHERE id % 2 = 2 GROUP BY GROUPING SETS (kind, (), ())');
SELECT explain_and_compare('SELECT day, s.* FROM days, LATERAL (SELECT kind, sum(id + days.day) FROM t GROUP BY ROLLUP (1) ORDER BY 1) s WHERE day < 3');

-- A runtime filter from the join's build side lets the scan skip blocks.
SELECT explain_and_compare('SELECT month, sum(price) FROM t JOIN days USING (day) WHERE month = 2 GROUP BY 1');
SELECT explain_and_compare('SELECT month, count(*) FROM t LEFT JOIN days USING (day) GROUP BY 1');
SELECT explain_and_compare('SELECT month, count(id), count(*) FROM days LEFT JOIN t ON t.day = days.day * 2 GROUP BY 1');
SELECT explain_and_compare('SELECT count(*) FROM t WHERE EXISTS (SELECT FROM days WHERE month = kind AND days.day > t.day)');
SELECT explain_and_compare('SELECT count(*) FROM t WHERE NOT EXISTS (SELECT FROM days WHERE days.day = t.day)');
SELECT explain_and_compare('SELECT count(*) FROM batches_heap.t h WHERE day < 50 AND NOT EXISTS (SELECT FROM t WHERE t.scattered = h.id)');

SELECT explain_and_compare('SELECT id, sum(price) OVER (PARTITION BY name) FROM t WHERE day < 20');
SELECT explain_and_compare('SELECT DISTINCT kind, max(price) OVER (PARTITION BY kind) FROM t');
SELECT explain_and_compare('SELECT * FROM t ORDER BY id DESC LIMIT 3');
SELECT explain_and_compare('SELECT * FROM t ORDER BY name DESC, id LIMIT 3 OFFSET 2');

-- Only the top rows of each group are sorted, unless another window function needs the others.
RESET yezzey.debug_vector;
SELECT explain_and_compare('SELECT * FROM (SELECT kind, price, dense_rank() OVER (PARTITION BY kind ORDER BY price DESC) n FROM t) s WHERE n <= 3');
SELECT explain_and_compare('SELECT * FROM (SELECT rank() OVER w n, lead(id, 5) OVER w FROM t WINDOW w AS (PARTITION BY kind ORDER BY id)) s WHERE n = 1');
SELECT explain_and_compare('SELECT DISTINCT ON (name) * FROM t ORDER BY name, scattered DESC');
SET yezzey.debug_vector = require;

-- A correlated subquery rescans with each new parameter.
SELECT explain_and_compare('SELECT (SELECT sum(price) FROM t WHERE t.day = days.day) FROM days WHERE day % 40 = 0');

-- Hash tables and buffers that exceed work_mem spill to disk.
SET work_mem = 64;
SELECT explain_and_compare('SELECT scattered % 30000, max(name), sum(price) FROM t GROUP BY 1');
SELECT explain_and_compare('SELECT kind, count(DISTINCT scattered) FROM t GROUP BY 1');
SELECT explain_and_compare('SELECT count(b.name), sum(a.price) FROM t a LEFT JOIN t b ON a.id = b.scattered');
SELECT explain_and_compare('SELECT id, name, count(*) OVER (PARTITION BY scattered / 2) FROM t');
RESET work_mem;

-- Parallel workers divide the blocks, and EXPLAIN sums their counters.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT explain_and_compare('SELECT month, avg(price), stddev(id) FROM t JOIN days USING (day) GROUP BY 1');
SELECT explain_and_compare('SELECT month, kind, avg(price) FROM t JOIN days USING (day) GROUP BY ROLLUP (1, 2)');
SET max_parallel_workers_per_gather = 0;

-- An expression raises errors only for the rows on which row-by-row execution would evaluate it.
SELECT sum(CASE WHEN kind <> 0 THEN 7 / kind END), count(*) FILTER (WHERE kind = 0 OR 7 / kind = 1) FROM t;
SELECT sum(7 / kind) FROM t;
SELECT sum(id * id) FROM t;
SELECT count(*) FROM t WHERE random() < 2;
RESET yezzey.debug_vector;
SELECT explain_and_compare('SELECT sum(price) FROM t WHERE day NOT IN (SELECT day FROM days) AND id > 95000');
SELECT id FROM t WHERE 10 / (id - 5) < 0 LIMIT 2;
SELECT explain_and_compare('SELECT id FROM t WHERE id * kind > 599000 LIMIT 2');
CREATE FUNCTION fetch_first_rows(divisor int, OUT fixed int, OUT partitioned int, OUT looped int, OUT grouped int) LANGUAGE plpgsql AS $$
BEGIN
    SELECT id INTO fixed FROM t WHERE id > 1 AND divisor / (id - 70) < 0;
    SELECT id INTO partitioned FROM p WHERE sqrt(70 - id) > 1 AND id > 0;
    FOR looped IN SELECT id FROM t WHERE (CASE WHEN id < 70 THEN id::text ELSE name END)::int > 2 LOOP
        EXIT;
    END LOOP;
    SELECT 1 INTO grouped FROM t GROUP BY day HAVING divisor / (min(id) - 70000) < 1;
END $$;
SELECT * FROM fetch_first_rows(1000);
CREATE FUNCTION fetch_first_id() RETURNS int LANGUAGE sql AS 'SELECT id FROM t WHERE 1000 / (id - 70) < 0';
SELECT fetch_first_id();
DO $$ DECLARE found int; BEGIN SELECT id INTO found FROM t WHERE 1000 / (id - 70) > 0; END $$;

-- Without outer rows, a join does not read its inner side.
SELECT explain_and_compare('SELECT count(month) FROM t LEFT JOIN days ON t.day = days.day AND 1 / month > 0 WHERE id % 2 = 2');
SET enable_nestloop = off;
SELECT explain_and_compare('SELECT count(*) FROM t JOIN days ON t.day = days.day / month WHERE id % 2 = 2');
RESET enable_nestloop;
SET plan_cache_mode = force_generic_plan;
PREPARE guarded(int) AS SELECT count(*) FROM t WHERE $1 = 0 OR id = 10 / $1;
EXECUTE guarded(0);
RESET plan_cache_mode;

-- Batches shrink when an expression has large results. The results of these rows total 200 MB.
CREATE FUNCTION get_memory_bytes(value text) RETURNS numeric STABLE LANGUAGE plpgsql
AS $$ BEGIN RETURN sum(total_bytes) FROM pg_backend_memory_contexts WHERE length(value) > 0; END $$;
SELECT count(*), max(get_memory_bytes(repeat(id::text, 50000))) < 100e6 FROM t WHERE id < 1300;

-- Batch scans update the table statistics.
BEGIN;
SELECT seq_scan AS scans, seq_tup_read AS rows FROM pg_stat_xact_user_tables WHERE relid = 't'::regclass \gset
SELECT sum(kind) FROM t;
SELECT seq_scan - :scans, seq_tup_read - :rows FROM pg_stat_xact_user_tables WHERE relid = 't'::regclass;
COMMIT;

-- A volatile function is called for each row.
CREATE SEQUENCE calls;
SELECT count(*), max(nextval('calls') + kind * 0) FROM t WHERE day = 3;

-- Row security is applied before the user's conditions, and column privileges are enforced.
CREATE ROLE regress_batch_reader;
GRANT USAGE ON SCHEMA batches TO regress_batch_reader;
GRANT SELECT (id, kind) ON t TO regress_batch_reader;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON t USING (kind > 0 AND id < 50000);
SET ROLE regress_batch_reader;
SELECT count(*), max(id) FROM t WHERE 7 / kind > 0;
SELECT max(price) FROM t;
RESET ROLE;

-- UPDATE and DELETE find their rows through the same scan node.
EXPLAIN (COSTS off) UPDATE t SET price = 0 WHERE id = 70000;
UPDATE t SET price = -1 WHERE id = 70000 RETURNING t;
BEGIN;
DECLARE c CURSOR FOR SELECT name FROM t WHERE id > 80000;
FETCH 2 FROM c;
DELETE FROM t WHERE CURRENT OF c RETURNING id;
COMMIT;
SELECT count(*), min(price), min(tableoid::regclass::text), count(DISTINCT ctid) FROM t;

SET yezzey.enable_vector = off;
SELECT explain_and_compare('SELECT kind, count(*) FROM t WHERE id < 100 GROUP BY 1');
SET yezzey.enable_scan = off;
SELECT explain_and_compare('SELECT count(*) FROM t WHERE id < 100');

SET client_min_messages = warning;
DROP SCHEMA batches, batches_heap CASCADE;
DROP ROLE regress_batch_reader;
