
-- For the rest of this script and for later ones. See "Changing a catalog" in docs/storage-format.md.
CREATE FUNCTION yezzey.add_catalog_columns(catalog regclass, select_list text) RETURNS void
AS 'MODULE_PATHNAME', 'yz_add_catalog_columns' LANGUAGE c STRICT;
REVOKE ALL ON FUNCTION yezzey.add_catalog_columns FROM PUBLIC;
COMMENT ON FUNCTION yezzey.add_catalog_columns IS
    'for update scripts: appends columns to a catalog, which are null in its existing rows';
