
CREATE FUNCTION yezzey_verify(rel regclass)
RETURNS TABLE (relation regclass, path text, problem text, rows bigint,
               first_ctid tid, last_ctid tid)
AS 'MODULE_PATHNAME', 'yz_verify' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_verify(regclass) IS
    'reads and authenticates every object of a table; a row per problem';

CREATE FUNCTION yezzey_verify(schema_name text, table_name text)
RETURNS TABLE (relation regclass, path text, problem text, rows bigint,
               first_ctid tid, last_ctid tid)
AS 'MODULE_PATHNAME', 'yz_verify' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_verify(text, text) IS
    'reads and authenticates every object of a table; a row per problem';

CREATE FUNCTION yezzey_clone_relation(rel regclass, new_name text)
RETURNS regclass
AS 'MODULE_PATHNAME', 'yz_clone_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_clone_relation(regclass, text) IS
    'creates a writable copy of a table that shares its objects';

CREATE FUNCTION yezzey_clone_relation(schema_name text, table_name text, new_name text)
RETURNS regclass
AS 'MODULE_PATHNAME', 'yz_clone_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_clone_relation(text, text, text) IS
    'creates a writable copy of a table that shares its objects';

CREATE FUNCTION yezzey_set_tiering_policy(rel regclass, older_than interval)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_set_tiering_policy' LANGUAGE c;
COMMENT ON FUNCTION yezzey_set_tiering_policy(regclass, interval) IS
    'converts and offloads range partitions as they age; null removes the policy';

CREATE FUNCTION yezzey_set_tiering_policy(schema_name text, table_name text, older_than interval)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_set_tiering_policy' LANGUAGE c;
COMMENT ON FUNCTION yezzey_set_tiering_policy(text, text, interval) IS
    'converts and offloads range partitions as they age; null removes the policy';

CREATE MATERIALIZED VIEW yezzey.tiering_run USING heap AS
SELECT 0::oid AS reloid, 'epoch'::timestamptz AS finished, ''::text AS result, ''::text AS error
WHERE false;
CREATE INDEX tiering_run_by_table ON yezzey.tiering_run (reloid);
COMMENT ON MATERIALIZED VIEW yezzey.tiering_run IS 'the last run of each tiering policy';

CREATE VIEW yezzey.tiering WITH (security_barrier) AS
SELECT c.oid::regclass AS relation, o.option_value::interval AS older_than,
       r.finished AS last_run, r.result AS last_result, r.error AS last_error
FROM pg_class AS c
CROSS JOIN pg_options_to_table(c.reloptions) AS o
LEFT JOIN yezzey.tiering_run AS r ON r.reloid = c.oid
WHERE c.relkind = 'p' AND o.option_name = 'tier_after'
  AND (pg_has_role('pg_read_all_stats', 'USAGE') OR has_table_privilege(c.oid, 'SELECT'));
GRANT SELECT ON yezzey.tiering TO PUBLIC;
COMMENT ON VIEW yezzey.tiering IS 'each tiering policy, with its last result and error';
