CREATE FUNCTION yezzey.read_health()
RETURNS TABLE (condition text, datid oid, since timestamptz, detail text, remedy text)
AS 'MODULE_PATHNAME', 'yz_read_health' LANGUAGE c ROWS 10;
REVOKE ALL ON FUNCTION yezzey.read_health FROM PUBLIC;
GRANT EXECUTE ON FUNCTION yezzey.read_health TO pg_read_all_stats;
COMMENT ON FUNCTION yezzey.read_health IS 'the rows of yezzey.health that hold for the whole cluster';

CREATE VIEW yezzey.health AS
SELECT h.condition, d.datname, h.since, h.detail, h.remedy
FROM yezzey.read_health() AS h
LEFT JOIN pg_catalog.pg_database AS d ON d.oid = h.datid
UNION ALL
SELECT 'tiering_failing', pg_catalog.current_database(), last_run,
       pg_catalog.format('could not tier table %s: %s', relation, last_error),
       'Remove the cause of the error. The policy is applied again in the background.'
FROM yezzey.tiering
WHERE last_error IS NOT NULL;
GRANT SELECT ON yezzey.health TO pg_read_all_stats;
COMMENT ON VIEW yezzey.health IS 'each condition that needs an operator, with its remedy';

