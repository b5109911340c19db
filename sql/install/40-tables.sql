
-- Each function that takes a table has two forms: (rel regclass) and (schema, table).

CREATE FUNCTION yezzey_define_offload_policy(rel regclass, policy text DEFAULT 'remote_always')
RETURNS void
AS 'MODULE_PATHNAME', 'yz_define_offload_policy' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_define_offload_policy(regclass, text) IS
    'sets where the data of a table is kept, and moves it there';

CREATE FUNCTION yezzey_define_offload_policy(
    schema_name text, table_name text, policy text DEFAULT 'remote_always')
RETURNS void
AS 'MODULE_PATHNAME', 'yz_define_offload_policy' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_define_offload_policy(text, text, text) IS
    'sets where the data of a table is kept, and moves it there';

CREATE FUNCTION yezzey_define_offload_policy(rel regclass, remove_locally boolean)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_offload_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_define_offload_policy(regclass, boolean) IS
    'moves a table to the object store; false leaves a copy in the cache';

CREATE FUNCTION yezzey_define_offload_policy(
    schema_name text, table_name text, remove_locally boolean)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_offload_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_define_offload_policy(text, text, boolean) IS
    'moves a table to the object store; false leaves a copy in the cache';

CREATE FUNCTION yezzey_offload_relation(rel regclass, remove_locally boolean DEFAULT true)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_offload_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_offload_relation(regclass, boolean) IS
    'moves a table to the object store; false leaves a copy in the cache';

CREATE FUNCTION yezzey_offload_relation(
    schema_name text, table_name text, remove_locally boolean DEFAULT true)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_offload_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_offload_relation(text, text, boolean) IS
    'moves a table to the object store; false leaves a copy in the cache';

CREATE FUNCTION yezzey_load_relation(rel regclass)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_load_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_load_relation(regclass) IS
    'brings a table back to local disk';

CREATE FUNCTION yezzey_load_relation(schema_name text, table_name text)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_load_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_load_relation(text, text) IS
    'brings a table back to local disk';

CREATE FUNCTION yezzey_compact(rel regclass)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_compact' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_compact(regclass) IS
    'flushes the delta store and merges stripes now';

CREATE FUNCTION yezzey_compact(schema_name text, table_name text)
RETURNS void
AS 'MODULE_PATHNAME', 'yz_compact' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_compact(text, text) IS
    'flushes the delta store and merges stripes now';
