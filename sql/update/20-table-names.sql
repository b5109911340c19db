-- Overloads for a table's name as text or name; see include/api/functions/overloads.h. Each is
-- derived from a function of version 1.0, and has its C symbol, result, strictness and comment.
DO $$
DECLARE
    base record;
    parameters text;
BEGIN
    FOR base IN
        SELECT p.oid, p.proname, p.prosrc, p.proisstrict,
               pg_catalog.pg_get_function_arguments(p.oid) AS parameters,
               pg_catalog.pg_get_function_result(p.oid) AS result,
               pg_catalog.obj_description(p.oid, 'pg_proc') AS comment
        FROM pg_catalog.pg_proc AS p
        JOIN pg_catalog.pg_depend AS d ON d.classid = p.tableoid AND d.objid = p.oid AND d.deptype = 'e'
        JOIN pg_catalog.pg_extension AS e ON e.oid = d.refobjid AND e.extname = 'yezzey'::name
        WHERE pg_catalog.starts_with(p.proname::text, 'yezzey_') AND p.proargnames[1] IN ('rel', 'schema_name')
        ORDER BY p.proname, p.proargtypes
    LOOP
        FOREACH parameters IN ARRAY CASE
            -- (text, text) is a schema and a table, so the policy is omitted; C code supplies it.
            WHEN base.prosrc = 'yz_define_offload_policy' AND pg_catalog.starts_with(base.parameters, 'rel ') THEN
                ARRAY['rel text', 'rel name']
            WHEN pg_catalog.starts_with(base.parameters, 'rel ') THEN
                ARRAY[pg_catalog.replace(base.parameters, 'rel regclass', 'rel text'),
                      pg_catalog.replace(base.parameters, 'rel regclass', 'rel name')]
            -- Otherwise (rel name, boolean) would be the best match for f(schemaname, 'table').
            WHEN base.prosrc IN ('yz_define_offload_policy', 'yz_offload_relation', 'yz_vacuum_relation') THEN
                ARRAY[pg_catalog.replace(base.parameters, 'schema_name text', 'schema_name name')]
            ELSE ARRAY[]::text[] END
        LOOP
            EXECUTE pg_catalog.format('CREATE FUNCTION %I(%s) RETURNS %s AS %L, %L LANGUAGE c %s',
                base.proname, parameters, base.result, 'MODULE_PATHNAME'::text, base.prosrc,
                CASE WHEN base.proisstrict THEN 'STRICT' ELSE '' END);
            EXECUTE pg_catalog.format('COMMENT ON FUNCTION %I(%s) IS %L',
                base.proname, pg_catalog.regexp_replace(parameters, ' DEFAULT .*', ''), base.comment);
        END LOOP;
    END LOOP;
END
$$;
