
CREATE FUNCTION yezzey_offload_relation_status(rel regclass)
RETURNS TABLE (offload_reloid oid, segindex integer, local_bytes bigint, external_bytes bigint,
               external_bloat_bytes bigint)
AS 'MODULE_PATHNAME', 'yz_relation_status' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_offload_relation_status(regclass) IS
    'bytes on local disk, in the store, and waiting to be collected';

CREATE FUNCTION yezzey_offload_relation_status(schema_name text, table_name text)
RETURNS TABLE (offload_reloid oid, segindex integer, local_bytes bigint, external_bytes bigint,
               external_bloat_bytes bigint)
AS 'MODULE_PATHNAME', 'yz_relation_status' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_offload_relation_status(text, text) IS
    'bytes on local disk, in the store, and waiting to be collected';

CREATE FUNCTION yezzey_offload_relation_status_per_filesegment(rel regclass)
RETURNS TABLE (offload_reloid oid, segindex integer, segfileindex integer, local_bytes bigint,
               external_bytes bigint, external_bloat_bytes bigint)
AS 'MODULE_PATHNAME', 'yz_relation_status_per_segment' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_offload_relation_status_per_filesegment(regclass) IS
    'bytes of each segment file; number 0 is the delta store';

CREATE FUNCTION yezzey_offload_relation_status_per_filesegment(schema_name text, table_name text)
RETURNS TABLE (offload_reloid oid, segindex integer, segfileindex integer, local_bytes bigint,
               external_bytes bigint, external_bloat_bytes bigint)
AS 'MODULE_PATHNAME', 'yz_relation_status_per_segment' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_offload_relation_status_per_filesegment(text, text) IS
    'bytes of each segment file; number 0 is the delta store';

CREATE FUNCTION yezzey_relation_describe_external_storage_structure(rel regclass)
RETURNS TABLE (offload_reloid oid, segindex integer, segfileindex integer,
               external_storage_filepath text, local_bytes bigint, local_commited_bytes bigint,
               external_bytes bigint)
AS 'MODULE_PATHNAME', 'yz_describe_objects' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_relation_describe_external_storage_structure(regclass) IS
    'the live objects of a table, with their whole keys and sizes';

CREATE FUNCTION yezzey_relation_describe_external_storage_structure(
    schema_name text, table_name text)
RETURNS TABLE (offload_reloid oid, segindex integer, segfileindex integer,
               external_storage_filepath text, local_bytes bigint, local_commited_bytes bigint,
               external_bytes bigint)
AS 'MODULE_PATHNAME', 'yz_describe_objects' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_relation_describe_external_storage_structure(text, text) IS
    'the live objects of a table, with their whole keys and sizes';

CREATE FUNCTION yezzey_dump_virtual_index(rel regclass)
RETURNS TABLE (reloid oid, relfilenode oid, blkno integer, offset_start bigint,
               offset_finish bigint, encrypted integer, reused integer, modcount bigint,
               lsn pg_lsn, x_path text)
AS 'MODULE_PATHNAME', 'yz_dump_virtual_index' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_dump_virtual_index(regclass) IS
    'which range of which segment file each object of a table holds';

CREATE FUNCTION yezzey_dump_virtual_index(schema_name text, table_name text)
RETURNS TABLE (reloid oid, relfilenode oid, blkno integer, offset_start bigint,
               offset_finish bigint, encrypted integer, reused integer, modcount bigint,
               lsn pg_lsn, x_path text)
AS 'MODULE_PATHNAME', 'yz_dump_virtual_index' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_dump_virtual_index(text, text) IS
    'which range of which segment file each object of a table holds';
