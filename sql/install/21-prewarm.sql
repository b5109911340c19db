
CREATE FUNCTION yezzey_prewarm(rel regclass) RETURNS void
AS 'MODULE_PATHNAME', 'yz_prewarm' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_prewarm(regclass) IS 'copies the objects of a table to the cache';

CREATE FUNCTION yezzey_prewarm(schema_name text, table_name text) RETURNS void
AS 'MODULE_PATHNAME', 'yz_prewarm' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_prewarm(text, text) IS 'copies the objects of a table to the cache';
