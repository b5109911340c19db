-- Index lookups return the same rows as on heap while the shared block cache, which is small here, wraps around.
CREATE TABLE lookup_heap AS
SELECT i AS id, i % 7 AS small, (i * 79) % 10007 / 4.0 AS money, 'kind ' || i % 50 AS kind,
       CASE WHEN i % 3 > 0 THEN (i % 1000)::float8 END AS sparse
FROM generate_series(1, 400000) AS i;
CREATE TABLE lookup_column USING ao_column AS TABLE lookup_heap;
CREATE TABLE lookup_row USING ao_row AS TABLE lookup_heap;
CREATE INDEX ON lookup_heap (id);
CREATE INDEX ON lookup_column (id);
CREATE INDEX ON lookup_row (id);
SET client_min_messages = warning;
SELECT yezzey_offload_relation('lookup_column');
RESET client_min_messages;

SET enable_seqscan = off;
DO $$
DECLARE
    key int;
    match_count int := 0;
BEGIN
    FOR i IN 1..3000 LOOP
        -- Every second key is in a few frequently read blocks.
        key := 1 + (i * 104729) % CASE WHEN i % 2 = 0 THEN 400000 ELSE 20000 END;
        match_count := match_count + count(*)
        FROM lookup_heap AS h, lookup_column AS c, lookup_row AS r
        WHERE h.id = key AND c.id = key AND r.id = key AND h::text = c::text AND h::text = r::text;
        COMMIT;
    END LOOP;
    RAISE NOTICE '% rows match', match_count;
END $$;

-- After yezzey_drop_cache, a lookup reads from the store again.
SELECT kind FROM lookup_column WHERE id = 5;
SELECT yezzey_drop_cache();
SELECT sum(requests) AS requests_before FROM yezzey.stat_io \gset
SELECT kind FROM lookup_column WHERE id = 5;
SELECT sum(requests) > :requests_before AS has_read_store FROM yezzey.stat_io;

DROP TABLE lookup_heap, lookup_column, lookup_row;
