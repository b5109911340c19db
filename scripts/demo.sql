-- The script of "make demo". Takes the variable trips.
\pset footer off
\i test/bench/taxi/generator.sql
\set queries `cat test/bench/taxi/queries.sql`

\echo Generating :trips taxi trips in a heap table
CREATE TABLE heap_trips AS SELECT * FROM generate_trips(:trips);

\echo
\set ECHO queries
CREATE TABLE trips (LIKE heap_trips) WITH (appendonly=true, orientation=column);
INSERT INTO trips SELECT * FROM heap_trips;
\set ECHO none
VACUUM ANALYZE heap_trips, trips;

-- Times each of the seven taxi queries on `relation` three times, and records the times under `label`.
CREATE TABLE timing (label text, query int, ms numeric);
CREATE PROCEDURE time_queries(label text, relation text, queries text, drop_cache bool DEFAULT false)
LANGUAGE plpgsql AS $$
DECLARE
    query record;
    start_time timestamptz;
BEGIN
    FOR query IN SELECT n, replace(rtrim(line, ';'), 'orders', relation) AS sql
                 FROM string_to_table(queries, E'\n') WITH ORDINALITY AS lines(line, n) LOOP
        FOR attempt IN 1..3 LOOP
            IF drop_cache THEN
                PERFORM yezzey_drop_cache();
            END IF;
            start_time := clock_timestamp();
            EXECUTE query.sql;
            INSERT INTO timing
            VALUES (label, query.n, extract(epoch FROM clock_timestamp() - start_time) * 1000);
        END LOOP;
    END LOOP;
END $$;

CALL time_queries('heap', 'heap_trips', :'queries');
CALL time_queries('local', 'trips', :'queries');
SELECT pg_size_pretty(pg_table_size('trips')) AS local_size \gset

\set ECHO queries
\o /dev/null
SELECT yezzey_define_offload_policy('trips');
\o
SELECT external_storage_filepath, external_bytes
FROM yezzey_relation_describe_external_storage_structure('trips') LIMIT 5;
\set ECHO none

\pset title 'Size'
SELECT pg_size_pretty(pg_table_size('heap_trips')) AS heap, :'local_size' AS "ao_column, local",
       pg_size_pretty(sum(external_bytes)) AS "offloaded, in the store", count(*) AS objects,
       pg_size_pretty(pg_table_size('trips')) AS "offloaded, left on disk"
FROM yezzey_relation_describe_external_storage_structure('trips');

CALL time_queries('store', 'trips', :'queries', drop_cache => true);
CALL time_queries('cached', 'trips', :'queries');

\pset title 'Query time in milliseconds (test/bench/taxi/queries.sql)'
SELECT 'Q' || query AS query,
       round(min(ms) FILTER (WHERE label = 'heap'), 1) AS heap,
       round(min(ms) FILTER (WHERE label = 'local'), 1) AS "ao_column, local",
       round(min(ms) FILTER (WHERE label = 'store'), 1) AS "from the store",
       round(min(ms) FILTER (WHERE label = 'cached'), 1) AS "from the cache"
FROM timing GROUP BY timing.query ORDER BY timing.query;
\pset title

\set ECHO queries
INSERT INTO trips SELECT * FROM generate_trips(10000, seed => 2);
\o /dev/null
SELECT yezzey_load_relation('trips');
\o
\set ECHO none

INSERT INTO heap_trips SELECT * FROM generate_trips(10000, seed => 2);
DO $$
BEGIN
    IF (SELECT (count(*), sum(hash_record_extended(t, 0))) FROM trips AS t) IS DISTINCT FROM
       (SELECT (count(*), sum(hash_record_extended(t, 0))) FROM heap_trips AS t) THEN
        RAISE 'the table differs from its heap copy';
    END IF;
END $$;
\echo Back on local disk, the table has the same rows as the heap table.
