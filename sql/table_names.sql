-- Every way to name a table in a function call, and the functions of Yezzey for Greenplum.
CREATE SCHEMA names;
SET search_path = names, public;
CREATE TABLE lower USING ao_column AS SELECT generate_series(1, 5000) AS n;
CREATE TABLE "Lower" USING ao_column AS TABLE lower;
CREATE TABLE "Mixed case.x" USING ao_row AS TABLE lower;
CREATE TABLE "Parent" (day date) PARTITION BY RANGE (day);
CREATE VIEW test_tables AS
SELECT schemaname, tablename FROM pg_tables WHERE schemaname = 'names' AND tablename <> 'Parent';
CREATE VIEW policies AS
SELECT string_agg(relname || ': ' || policy, ', ' ORDER BY relname) FROM yezzey.tables WHERE schemaname = 'names';

-- An argument of type name is matched exactly. A text is parsed as an SQL name, or else matched exactly.
SELECT tablename, by_name.offload_reloid::regclass AS by_name, by_text.offload_reloid::regclass AS by_text
FROM test_tables, yezzey_offload_relation_status(tablename) AS by_name,
     yezzey_offload_relation_status(tablename::text) AS by_text ORDER BY 1;
SELECT count(yezzey_define_offload_policy(tablename)) FROM test_tables;
TABLE policies;
SELECT count(yezzey_define_offload_policy(tablename, 'local')) FROM test_tables;
TABLE policies;
SELECT count(yezzey_define_offload_policy(schemaname, tablename)) FROM test_tables;
SELECT count(yezzey_load_relation(table_name)) FROM information_schema.tables WHERE table_name = 'Lower';
TABLE policies;
SELECT yezzey_clone_relation(tablename, 'copy') FROM test_tables WHERE tablename = 'Lower';
SELECT yezzey_set_tiering_policy('Parent'::name, '1 day'), yezzey_set_tiering_policy('Parent', NULL);
SELECT yezzey_compact('missing');
SELECT yezzey_compact('LOWER'::name);

-- No call is ambiguous. The last query lists the calls that fail.
CREATE FUNCTION get_error(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || call;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;
CREATE TEMP TABLE calls AS
SELECT format(template, argument) AS call
FROM unnest(ARRAY['yezzey_define_offload_policy(%s)', 'yezzey_define_offload_policy(%s, false)',
                  'yezzey_define_offload_policy(%s, ''remote_always'')', 'yezzey_load_relation(%s)',
                  'yezzey_offload_relation(%s)', 'yezzey_offload_relation(%s, true)', 'yezzey_compact(%s)',
                  'yezzey_prewarm(%s)', 'yezzey_verify(%s)', 'yezzey_dump_virtual_index(%s)',
                  'yezzey_offload_relation_status_per_filesegment(%s)',
                  'yezzey_relation_describe_external_storage_structure(%s)', 'yezzey_vacuum_relation(%s)',
                  'yezzey_vacuum_garbage_relation(%s, false)', 'yezzey_vacuum_relation(%s, false, true)',
                  'yezzey.offload_relation(%s)', 'yezzey.offload_relation_status(%s)',
                  'yezzey.vacuum_relation(%s, false)']) AS template,
     unnest(ARRAY[$$'lower'$$, $$'names.LOWER'$$, $$'lower'::name$$, $$'lower'::text$$, $$'lower'::varchar$$,
                  $$'lower'::regclass$$, $$'lower'::regclass::oid$$, quote_literal('lower'::regclass::oid),
                  $$'names', 'lower'$$, $$current_schema(), 'lower'$$, $$'names', 'lower'::name$$,
                  $$current_schema(), 'lower'::name$$]) AS argument
WHERE template !~ '^yezzey\.' OR argument !~ ',';
SET client_min_messages = warning;
SELECT count(*) AS call_count, array_agg(call || ': ' || error) FILTER (WHERE error IS NOT NULL) AS failures
FROM calls, get_error(call) AS error;
RESET client_min_messages;

-- A view is bound to the table, not to its name.
CREATE VIEW bound AS SELECT reloid::regclass FROM yezzey.offload_relation_status(relation => 'copy');
CREATE MATERIALIZED VIEW bound_copy AS SELECT offload_reloid::regclass FROM yezzey_offload_relation_status('copy');
ALTER TABLE copy RENAME TO renamed;
RESET search_path;
REFRESH MATERIALIZED VIEW names.bound_copy;
SELECT * FROM names.bound, names.bound_copy;

-- A revocation from the regclass form covers the others.
BEGIN;
REVOKE EXECUTE ON FUNCTION yezzey_prewarm(regclass) FROM PUBLIC;
SET ROLE pg_read_all_data;
SELECT yezzey_prewarm('names.lower');
ROLLBACK;

-- Yezzey 2.0's names and columns.
SET search_path = names;
SELECT yezzey.load_relation('lower');
SELECT reloid::regclass, segindex, local_bytes > 0 AS is_local, local_commited_bytes = local_bytes AS is_committed,
       external_bytes, external_bloat_bytes > 0 AS has_bloat
FROM yezzey.offload_relation_status('lower');
SELECT yezzey.offload_relation(relation => 'lower');
SELECT reloid::regclass, segindex, segfileindex, local_commited_bytes, external_bytes > 0 AS is_remote
FROM yezzey.offload_relation_status_per_filesegment('lower');
SELECT reloid::regclass, external_storage_filepath ~ '\.yz1$' AS has_path
FROM yezzey.relation_describe_external_storage_structure('lower');
VACUUM (YEZZEY, ANALYZE) lower;

-- The result always has a status, and crazyDrop deletes nothing before yezzey.gc_retention.
SELECT * FROM yezzey.vacuum_relation('renamed', true, true);
SELECT DISTINCT status, deleted FROM yezzey.vacuum_relation('lower', confirm := true, crazyDrop := true);
SELECT yezzey.vacuum_tablespace(0);

SET client_min_messages = warning;
DROP SCHEMA names CASCADE;
