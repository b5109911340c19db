-- A scan of an offloaded table fetches only the data that it needs, and EXPLAIN reports the amount.
CREATE SCHEMA scans;
SET search_path = scans, public;
SET client_min_messages = warning;
SET max_parallel_workers_per_gather = 0;
CREATE TABLE t USING ao_column WITH (offload_policy = remote_always) AS
SELECT g AS k, hashint4(g) % 1000 AS narrow, sha256(int4send(g)) AS wide FROM generate_series(1, 200000) g;

-- Runs `query` with empty caches, and returns its scan node from EXPLAIN ANALYZE.
CREATE FUNCTION explain_cold_scan(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    PERFORM yezzey_drop_cache();
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, 'strict $.** ? (exists (@."Blocks Read"))');
END $$;

SELECT label, (scan -> 'Blocks Skipped')::int > 0 AS skips, (scan -> 'Store Requests')::int BETWEEN 1 AND 20 AS few_requests,
       (scan -> 'Store Wait Time')::float >= 0 AS timed,
       CASE WHEN (scan -> 'Store Bytes')::int < external_bytes / 5 THEN 'under 20%'
            WHEN (scan -> 'Store Bytes')::int > external_bytes * 0.9 THEN 'all' END AS fetches
FROM (VALUES ('every column', 'SELECT * FROM t'),
             ('one column', 'SELECT narrow FROM t'),
             ('a range of rows', 'SELECT * FROM t WHERE k BETWEEN 100 AND 200')) AS queries (label, query),
     explain_cold_scan(query) scan, yezzey_offload_relation_status('t');

SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SELECT explain_cold_scan('SELECT max(wide::text) FROM t') -> 'Parallel Aware' AS parallel;

DROP SCHEMA scans CASCADE;
