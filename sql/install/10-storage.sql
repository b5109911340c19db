\echo Use "CREATE EXTENSION yezzey" to load this file. \quit

-- Loading the library comes first: it refuses, with the remedy, unless it was preloaded.
LOAD 'MODULE_PATHNAME';

CREATE SCHEMA yezzey;
COMMENT ON SCHEMA yezzey IS 'views and catalogs of append-optimized tables';
GRANT USAGE ON SCHEMA yezzey TO PUBLIC;

CREATE FUNCTION yezzey.ao_row_handler(internal) RETURNS table_am_handler
AS 'MODULE_PATHNAME', 'yz_ao_row_handler' LANGUAGE c;
COMMENT ON FUNCTION yezzey.ao_row_handler IS 'handler of the ao_row access method';

CREATE FUNCTION yezzey.ao_column_handler(internal) RETURNS table_am_handler
AS 'MODULE_PATHNAME', 'yz_ao_column_handler' LANGUAGE c;
COMMENT ON FUNCTION yezzey.ao_column_handler IS 'handler of the ao_column access method';

CREATE ACCESS METHOD ao_row TYPE TABLE HANDLER yezzey.ao_row_handler;
COMMENT ON ACCESS METHOD ao_row IS 'append-optimized table, stored by row';
CREATE ACCESS METHOD ao_column TYPE TABLE HANDLER yezzey.ao_column_handler;
COMMENT ON ACCESS METHOD ao_column IS 'append-optimized table, stored by column';

-- The catalogs are materialized views that only C code writes: dumps and publications leave them
-- out, and pg_upgrade keeps them. Their leading columns mirror structs in include/catalog/.

CREATE MATERIALIZED VIEW yezzey.storage USING heap AS
SELECT 0::int8 AS storage, 0::oid AS relfilenode, 0::oid AS reltablespace, 0::int4 AS temp_backend
WHERE false;
CREATE INDEX storage_by_file ON yezzey.storage (relfilenode);
COMMENT ON MATERIALIZED VIEW yezzey.storage IS 'the file that holds each storage''s first page';

CREATE MATERIALIZED VIEW yezzey.chunk USING heap AS
SELECT 0::int8 AS storage, 0::int4 AS segment, 0::int8 AS offset_start, 0::int8 AS offset_finish,
       0::int8 AS modcount, 0::int8 AS rows, '0/0'::pg_lsn AS lsn, false AS reused,
       ''::text COLLATE "C" AS driver, 0::int8 AS position, 0::int8 AS key_id,
       0::int8 AS stored_bytes, ''::text COLLATE "C" AS path
WHERE false;
CREATE INDEX chunk_by_offset ON yezzey.chunk (storage, segment, offset_start, offset_finish);
CREATE INDEX chunk_by_position ON yezzey.chunk (storage, position);
COMMENT ON MATERIALIZED VIEW yezzey.chunk IS 'the virtual index: where each range of a segment file is';

CREATE MATERIALIZED VIEW yezzey.stripe USING heap AS
SELECT 0::int8 AS storage, 0::int8 AS first_row, 0::int8 AS last_row, 0::int8 AS stripe,
       0::int8 AS origin, 0::int8 AS segment_offset, 0::int8 AS bytes, 0::int8 AS raw_bytes,
       0::int4 AS segment, 0::int4 AS rows, 0::int4 AS deleted_rows, 0::int4 AS blocks,
       0::int2 AS format, 0::int2 AS columns, false AS moved,
       ''::bytea AS block_ends, ''::bytea AS row_map, ''::bytea AS deleted
WHERE false;
CREATE INDEX stripe_by_row ON yezzey.stripe (storage, first_row);
ALTER MATERIALIZED VIEW yezzey.stripe
    ALTER block_ends SET STORAGE EXTERNAL, ALTER row_map SET STORAGE EXTERNAL,
    ALTER deleted SET STORAGE EXTERNAL;
COMMENT ON MATERIALIZED VIEW yezzey.stripe IS 'the stripe directory: which rows each stripe holds';

CREATE MATERIALIZED VIEW yezzey.stripe_column USING heap AS
SELECT 0::int8 AS storage, 0::int8 AS stripe, 0::int2 AS attnum, ''::bytea AS blocks,
       ''::bytea AS blooms
WHERE false;
CREATE INDEX stripe_column_by_stripe ON yezzey.stripe_column (storage, stripe, attnum);
ALTER MATERIALIZED VIEW yezzey.stripe_column
    ALTER blocks SET STORAGE EXTERNAL, ALTER blocks SET STATISTICS 0,
    ALTER blooms SET STORAGE EXTERNAL, ALTER blooms SET STATISTICS 0,
    SET (toast_tuple_target = 8160);
COMMENT ON MATERIALIZED VIEW yezzey.stripe_column IS 'offsets, null counts and bounds of blocks';

CREATE MATERIALIZED VIEW yezzey.delta USING heap AS
SELECT 0::int8 AS storage, 0::int8 AS row_number, 0::int8 AS origin, ''::bytea AS tuple
WHERE false;
CREATE INDEX delta_by_row ON yezzey.delta (storage, row_number);
ALTER MATERIALIZED VIEW yezzey.delta ALTER tuple SET STATISTICS 0, SET (toast_tuple_target = 8160);
COMMENT ON MATERIALIZED VIEW yezzey.delta IS 'the delta store: rows that are not in a stripe yet';

CREATE MATERIALIZED VIEW yezzey.row_mark USING heap AS
SELECT 0::int8 AS storage, 0::int8 AS key, 0::int8 AS origin, 0::int8 AS successor,
       0::int4 AS kind, ''::bytea AS rows
WHERE false;
CREATE INDEX row_mark_by_key ON yezzey.row_mark (storage, key);
ALTER MATERIALIZED VIEW yezzey.row_mark ALTER rows SET STATISTICS 0;
COMMENT ON MATERIALIZED VIEW yezzey.row_mark IS 'tombstones, row locks and claims on buffered rows';
