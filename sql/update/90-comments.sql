-- Rewords comments of version 1.0.
COMMENT ON MATERIALIZED VIEW yezzey.expired IS 'the expire index: objects that tables have released';
COMMENT ON VIEW yezzey.yezzey_expire_index IS
    'objects that tables of this database have released, and that are not yet collected';
COMMENT ON MATERIALIZED VIEW yezzey.store_history IS
    'the store locations that this database has written objects to; the last is the current one';
COMMENT ON MATERIALIZED VIEW yezzey.row_mark IS
    'tombstones, row locks and reservations of the numbers of buffered rows';
COMMENT ON FUNCTION yezzey.policy_of IS 'internal: the column relpolicy of yezzey.offload_metadata';
COMMENT ON FUNCTION yezzey.virtual_index_of IS
    'internal: one table''s rows of yezzey.yezzey_virtual_index';
COMMENT ON FUNCTION yezzey.segment_files_of IS 'internal: one table''s rows of yezzey.aoseg';
COMMENT ON FUNCTION yezzey.summary_of IS 'internal: one table''s row of yezzey.tables';
COMMENT ON FUNCTION yezzey.running_activities IS 'internal: the rows of yezzey.stat_progress';
COMMENT ON FUNCTION yezzey_clear_backup_horizon IS 'removes the backup horizon';
COMMENT ON FUNCTION yezzey_release_pin IS 'stops retaining objects for a decommissioned server';
