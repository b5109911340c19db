\echo Use "ALTER EXTENSION yezzey UPDATE" to load this file. \quit

-- A server keeps the library of version 1.0, which lacks this setting, until it restarts.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = 'yezzey.library_version'::text) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the server has not loaded the library of yezzey 1.1',
            HINT = 'Restart the server with yezzey in shared_preload_libraries, and try again.';
    END IF;
END
$$;

-- For 99-privileges.sql: the members that exist before this script.
SELECT pg_catalog.set_config('yezzey_update.existing_members',
                             pg_catalog.array_agg(classid::text || '/'::text || objid::text)::text, true)
FROM pg_catalog.pg_depend
WHERE deptype = 'e' AND refclassid = 'pg_catalog.pg_extension'::regclass::oid
  AND refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'yezzey'::name);

