-- An ordinary user can read nothing about another user's table. Each query lists the exceptions. The
-- extension's objects are found through the catalogs, so that new ones are covered too.
SET client_min_messages = warning;
CREATE ROLE regress_unprivileged;
CREATE TABLE payroll (salary int) USING ao_column WITH (offload_policy = remote_always);
INSERT INTO payroll SELECT generate_series(1, 5000);
TRUNCATE payroll;
INSERT INTO payroll SELECT generate_series(1, 5000);
INSERT INTO payroll VALUES (0);
DELETE FROM payroll WHERE salary = 1;
ANALYZE payroll, yezzey.chunk, yezzey.data_key;

-- Returns true if the current role can read a non-null row from `query`.
CREATE FUNCTION can_read_rows(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    rows bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM %s AS r WHERE NOT r IS NULL', query) INTO rows;
    RETURN rows > 0;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN false;
END $$;

CREATE VIEW probes AS
SELECT oid::regclass::text AS query, true AS is_read_only
FROM pg_class WHERE relnamespace = 'yezzey'::regnamespace AND relkind IN ('r', 'm', 'v')
UNION ALL
SELECT format('%s(%s)', p.pronamespace::regnamespace || '.' || proname, arguments),
       proretset AND proname !~ 'vacuum'
FROM pg_proc AS p,
LATERAL (SELECT string_agg(CASE
             WHEN type = 'regclass'::regtype THEN '''payroll''::regclass'
             WHEN name = 'tablespace' THEN '1663::oid'
             WHEN type = 'oid'::regtype THEN '''payroll''::regclass::oid'
             WHEN name = 'rel' THEN '''payroll''::' || type::regtype
             WHEN type = 'boolean'::regtype THEN 'false'
             WHEN type = 'interval'::regtype THEN '''1 day''::interval'
             WHEN type = 'pg_lsn'::regtype THEN '''0/1''::pg_lsn'
             WHEN name = 'schema_name' THEN '''public''::' || type::regtype
             WHEN name = 'table_name' THEN '''payroll''::text'
             ELSE '''local''::text' END, ', ' ORDER BY argument_index)
         FROM unnest(proargtypes::oid[], proargnames) WITH ORDINALITY AS a(type, name, argument_index)
         WHERE type IS NOT NULL) AS a(arguments)
WHERE probin ~ 'yezzey' AND prorettype <> 'table_am_handler'::regtype;
GRANT SELECT ON probes TO regress_unprivileged;

-- The probes return rows for a privileged role.
SELECT count(*) FILTER (WHERE CASE WHEN is_read_only THEN can_read_rows(query) END) > 20 AS probes_work
FROM probes;

SET ROLE regress_unprivileged;
SELECT query FROM probes WHERE can_read_rows(query);
SELECT tablename FROM pg_stats WHERE schemaname = 'yezzey' OR tablename = 'payroll';
RESET ROLE;

-- No function is SECURITY DEFINER, and no session can choose where the server connects.
SELECT proname FROM pg_proc WHERE proname ~ '^yezzey' AND prosecdef
   OR pronamespace = 'yezzey'::regnamespace AND prosecdef;
SELECT DISTINCT context FROM pg_settings WHERE name ~ '^yezzey\.(storage_url|s3_|gpg_)';

-- Predefined roles bypass the catalogs' ACLs, but not row security on a heap.
CREATE TABLE documents (tenant text, body text) USING ao_column WITH (bloom_columns = body);
INSERT INTO documents SELECT 'other', 'hidden ' || g FROM generate_series(1, 5000) g;
INSERT INTO documents SELECT 'other', 'hidden ' || string_agg(md5(g::text), '') FROM generate_series(1, 1000) g;
ALTER TABLE documents ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON documents USING (tenant = current_user);
ANALYZE yezzey.delta, yezzey.stripe_column;
CREATE VIEW catalogs AS
SELECT format('(SELECT ctid FROM %s)', relation::regclass) AS query
FROM pg_class, unnest(ARRAY[oid, reltoastrelid]) AS relation
WHERE relnamespace = 'yezzey'::regnamespace AND relkind = 'm' AND relation <> 0;
SELECT bool_or(can_read_rows(query)) AS has_toasted_rows FROM catalogs WHERE query ~ 'pg_toast';
CREATE VIEW invoker_view WITH (security_invoker) AS TABLE yezzey.delta;
CREATE VIEW unprivileged_view AS TABLE yezzey.delta;
ALTER VIEW unprivileged_view OWNER TO regress_unprivileged;
GRANT pg_read_all_data, pg_write_all_data TO regress_unprivileged;

SET ROLE regress_unprivileged;
SELECT query FROM catalogs WHERE can_read_rows(query);
SELECT can_read_rows('invoker_view') AS invoker, can_read_rows('unprivileged_view') AS own,
       can_read_rows('(SELECT 1 WHERE EXISTS (TABLE yezzey.data_key))') AS subquery;
COPY (TABLE yezzey.data_key) TO STDOUT;
SELECT attname FROM pg_stats WHERE schemaname = 'yezzey' AND attname IN ('tuple', 'blocks', 'blooms', 'material');
SELECT count(*) FROM documents;
SELECT count(*) FROM documents WHERE body::int = 0;
SELECT relname, rows, dead_rows, delta_rows FROM yezzey.tables WHERE relname IN ('payroll', 'documents') ORDER BY 1;
SELECT tupcount FROM yezzey.aoseg WHERE reloid = 'documents'::regclass;
SELECT count(*) > 0 AS views_work FROM yezzey.yezzey_expire_index;
RESET ROLE;

DROP VIEW probes, catalogs, invoker_view, unprivileged_view;
DROP TABLE documents;
DROP FUNCTION can_read_rows;
DROP TABLE payroll;
DROP ROLE regress_unprivileged;
