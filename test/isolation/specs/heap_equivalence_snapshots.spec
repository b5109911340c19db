# An old snapshot keeps its rows when they are compacted, moved or rewritten.

setup
{
    CREATE TABLE p (k int, v int) PARTITION BY LIST (k);
    CREATE TABLE t PARTITION OF p DEFAULT USING ao_column;
    CREATE INDEX t_k ON t (k);
    INSERT INTO t SELECT g, 0 FROM generate_series(1, 100) g;
}
setup { DO $$ BEGIN PERFORM yezzey_offload_relation('t'); END $$; }
teardown { DROP TABLE p; }

# This session has a snapshot, but no lock on the table.
session old
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step scan { SELECT count(*), sum(k), sum(v) FROM p; }
step lookup { SET LOCAL enable_seqscan = off; SELECT * FROM t WHERE k IN (10, 90, 101) ORDER BY k; }
step update_unchanged_row { UPDATE t SET v = 5 WHERE k = 45; }
step update_deleted_row { UPDATE t SET v = 5 WHERE k = 90; }
teardown { COMMIT; }

session other
step write { DELETE FROM t WHERE k > 50; UPDATE t SET v = 1 WHERE k <= 20; INSERT INTO t VALUES (101, 1); }
step compact { DO $$ BEGIN PERFORM yezzey_compact('t'); END $$; }
step offload { DO $$ BEGIN PERFORM yezzey_offload_relation('t'); END $$; }
step load { DO $$ BEGIN PERFORM yezzey_load_relation('t'); END $$; }
step vacuum { VACUUM t; }
step vacuum_full { VACUUM FULL t; }
step cluster { CLUSTER t USING t_k; }
step reindex { REINDEX TABLE t; }
step scan_current { SELECT count(*), sum(k), sum(v) FROM p; }

permutation write compact vacuum compact vacuum scan lookup update_unchanged_row scan_current
permutation write load scan lookup scan_current
permutation write load offload compact scan lookup update_deleted_row
permutation write vacuum_full scan lookup update_unchanged_row scan_current
permutation write cluster scan lookup update_unchanged_row scan_current
permutation write cluster update_deleted_row
permutation write compact reindex scan lookup
