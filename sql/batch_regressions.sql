-- Regression tests for bugs that other column stores have had in block skipping and batch execution.
CREATE SCHEMA batch_regressions;
SET search_path = batch_regressions, public;
SET default_table_access_method = ao_column;
SET yezzey.debug_vector = require;

-- Flushes `rel`. Small inserts stay in the delta store, which has no block statistics.
CREATE PROCEDURE make_blocks(rel regclass) LANGUAGE sql AS 'SELECT yezzey_compact(rel)';

-- NaN equals itself and is greater than every other value, at any position in a block.
CREATE TABLE f (first float8, middle float8, last float4);
INSERT INTO f VALUES ('NaN', 2, NULL), (2, 'NaN', '-Infinity'), ('-Infinity', '-Infinity', 2), (NULL, NULL, 'NaN');
CALL make_blocks('f');
SELECT min(first), max(first), min(middle), max(middle), min(last), max(last) FROM f;
SELECT min(first), max(first), min(middle), max(middle), min(last), max(last) FROM f GROUP BY first IS NULL ORDER BY 1;
SELECT count(*) FROM f WHERE first > 100 UNION ALL SELECT count(*) FROM f WHERE first = 'NaN'
UNION ALL SELECT count(*) FROM f WHERE middle > 100 UNION ALL SELECT count(*) FROM f WHERE middle = 'NaN'
UNION ALL SELECT count(*) FROM f WHERE last > 100 UNION ALL SELECT count(*) FROM f WHERE last = 'NaN';

-- A bloom filter finds equal values of another width, scale or sign of zero.
CREATE TABLE b (s int2, n numeric, r float4) WITH (bloom_columns = 's, n, r');
INSERT INTO b SELECT i, i, i FROM generate_series(-300, 300) i;
CALL make_blocks('b');
SELECT s FROM b WHERE s = (-17)::int8 UNION ALL SELECT s FROM b WHERE n = -17.000
UNION ALL SELECT s FROM b WHERE r = (-17)::float8 UNION ALL SELECT s FROM b WHERE r = '-0';

-- avg and stddev share a transition state, in serial and in parallel plans.
CREATE TABLE t (k float8, v text);
INSERT INTO t VALUES (2), (4), (6);
CALL make_blocks('t');
SELECT avg(k), stddev(k) FROM t;
SELECT stddev(k), avg(k) FROM t;
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
ALTER TABLE t SET (parallel_workers = 1);
INSERT INTO t SELECT 2 + i % 3 * 2 FROM generate_series(1, 59997) i;
ANALYZE t;
EXPLAIN (COSTS off) SELECT avg(k), var_pop(k) FROM t;
SELECT avg(k), round(var_pop(k)::numeric, 6) FROM t;
ROLLBACK;
DROP TABLE t;

-- Grouping keys need not be in the output.
CREATE TABLE g AS SELECT i % 7 AS a, i % 3 AS b FROM generate_series(1, 210) i;
CALL make_blocks('g');
SELECT count(*) FROM (SELECT count(*) FROM g GROUP BY b, a) s;
SELECT count(*) FROM (SELECT count(*) FROM g GROUP BY a, b) s;

-- FILTER, and expressions as arguments.
CREATE TABLE t (k int, v text) WITH (bloom_columns = v);
INSERT INTO t SELECT i, 'ab' FROM generate_series(1, 50) i;
CALL make_blocks('t');
SELECT count(*) FILTER (WHERE k <= 5), sum(length(v)) FROM t;

-- Min/max statistics of numerics that do not fit in an int64.
CREATE TABLE n (x numeric(38, 0));
INSERT INTO n SELECT i * 1e25 FROM generate_series(-40000, 40000) i;
SELECT count(*) FROM n WHERE x = 255e25;
SELECT count(*) FROM n WHERE x + 0 = 255e25;
SELECT count(*) FROM n WHERE x > 39990e25 - 1;

-- Halves round away from zero, and a result that overflows its type is an error.
CREATE TABLE r AS SELECT x::numeric(6, 3) FROM unnest('{-2.5, -1.005, -0.004, 0, 0.5, 1.994, 99.995, NULL}'::numeric[]) x;
SELECT x, min(round(x, 2)), min(round(x, 5)), min(trunc(x, 1)), min(floor(x)), min(ceil(x)), min(x::int), min(-x), min(abs(x)), min(x::numeric(5, 2))
FROM r GROUP BY x ORDER BY x;
SELECT sum(x::numeric(4, 2)) FROM r;
SELECT sum((x * 30000000)::int) FROM r;

-- Variance of values whose squares overflow or underflow numeric, and of a single infinite value.
CREATE TABLE extreme (k int, x numeric);
INSERT INTO extreme SELECT 1, 9e131071 + i FROM generate_series(1, 5) i;
INSERT INTO extreme VALUES (2, 0), (2, 3e-500), (2, -3e-500), (2, 4e-500 - 1e-16383), (2, -4e-500 + 1e-16383), (3, 'Infinity');
SELECT k, trim_scale(variance(x) * CASE k WHEN 2 THEN 1e1000 ELSE 1 END) FROM extreme GROUP BY k ORDER BY k;

-- A value that an index scan fetched stays valid after its block is released.
TRUNCATE t;
INSERT INTO t SELECT i, 'row' || i FROM generate_series(1, 50000) i;
CREATE INDEX t_v ON t USING hash (v);
SET enable_seqscan = off;
SELECT v FROM t WHERE v IN ('row42', 'row49999') ORDER BY v;
RESET enable_seqscan;
DROP INDEX t_v;

-- Block statistics still include deleted rows, so aggregates must not rely on them.
DELETE FROM t WHERE k <= 10;
SELECT count(*), min(k) FROM t;
SELECT k FROM t ORDER BY k LIMIT 2;
CALL make_blocks('t');
SELECT count(*), min(k) FROM t;

-- A cursor scrolls backward across blocks, with a filter.
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT * FROM t WHERE k % 16000 = 0;
FETCH LAST FROM c;
FETCH BACKWARD ALL FROM c;
FETCH 2 FROM c;
COMMIT;

-- A generic plan skips blocks by each execution's own parameter.
INSERT INTO t VALUES (1), (2), (2);
SET plan_cache_mode = force_generic_plan;
PREPARE q(int) AS SELECT count(*) FROM t WHERE k = $1;
EXPLAIN (COSTS off) EXECUTE q(1);
EXECUTE q(2);
EXECUTE q(1);
EXECUTE q(40000);
EXECUTE q(NULL);

SET client_min_messages = warning;
DROP SCHEMA batch_regressions CASCADE;
