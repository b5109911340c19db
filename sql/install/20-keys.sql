
CREATE MATERIALIZED VIEW yezzey.data_key USING heap AS
SELECT 0::int8 AS key_id, false AS retired, ''::text COLLATE "C" AS recipients,
       ''::bytea AS material
WHERE false;
CREATE INDEX data_key_by_id ON yezzey.data_key (key_id);
ALTER MATERIALIZED VIEW yezzey.data_key ALTER material SET STATISTICS 0;
REVOKE ALL ON yezzey.data_key FROM PUBLIC;
COMMENT ON MATERIALIZED VIEW yezzey.data_key IS
    'data keys: wrapped to the OpenPGP recipients, or as they are if there are none';

CREATE FUNCTION yezzey_rotate_keys() RETURNS bigint
AS 'MODULE_PATHNAME', 'yz_rotate_keys' LANGUAGE c;
REVOKE ALL ON FUNCTION yezzey_rotate_keys FROM PUBLIC;
COMMENT ON FUNCTION yezzey_rotate_keys IS
    'wraps every data key of this database to yezzey.gpg_key_id, and returns their count';
