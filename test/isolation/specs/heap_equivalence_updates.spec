# Concurrent writers of one row: waits, rechecks, and serialization failures.

setup
{
    CREATE TABLE t (k int PRIMARY KEY, v int) USING ao_column;
    INSERT INTO t SELECT g, 0 FROM generate_series(1, 3) g;
    CREATE TABLE p (k int, v int) PARTITION BY LIST (k);
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1) USING ao_column;
    CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2) USING ao_column;
    INSERT INTO p VALUES (1, 0);
}
setup { DO $$ BEGIN PERFORM yezzey_offload_relation('t'), yezzey_offload_relation('p'); END $$; }
teardown { DROP TABLE t, p; }

session a
setup { BEGIN; }
step a_update { UPDATE t SET v = v + 1 WHERE k = 1; }
step a_update_all { UPDATE t SET v = v + 1; }
step a_rekey { UPDATE t SET k = 9 WHERE k = 1; }
step a_delete { DELETE FROM t WHERE k = 1; }
step a_insert { INSERT INTO t VALUES (7, 1); }
step a_load { INSERT INTO t SELECT g, 1 FROM generate_series(4, 6000) g; }
step a_move { UPDATE p SET k = 2; }
step a_savepoint { SAVEPOINT s; }
step a_rollback_to { ROLLBACK TO s; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step b_lookup { BEGIN; SET LOCAL enable_seqscan = off; SELECT * FROM t WHERE k = 1; }
step b_update { UPDATE t SET v = v + 10 WHERE k = 1 RETURNING *; }
step b_update_other { UPDATE t SET v = v + 10 WHERE k = 2 RETURNING *; }
step b_update_zeros { WITH u AS (UPDATE t SET v = 10 WHERE v = 0 RETURNING k) SELECT sum(k) FROM u; }
step b_delete { DELETE FROM t WHERE k = 1 RETURNING *; }
step b_insert { INSERT INTO t VALUES (7, 10); }
step b_reinsert { INSERT INTO t VALUES (1, 10); }
step b_upsert { INSERT INTO t VALUES (1, 10), (7, 10) ON CONFLICT (k) DO UPDATE SET v = t.v + 10 RETURNING *; }
step b_ignore { INSERT INTO t VALUES (7, 10) ON CONFLICT DO NOTHING RETURNING *; }
step b_merge { MERGE INTO t USING (VALUES (1)) s (n) ON k = n WHEN MATCHED THEN UPDATE SET v = v + 10 WHEN NOT MATCHED THEN INSERT VALUES (n, -1); }
step b_update_moved { UPDATE p SET v = 1; }
step b_commit { COMMIT; }

session c
step c_read { SELECT * FROM t WHERE k < 10 ORDER BY k; }
step c_compact { DO $$ BEGIN PERFORM yezzey_compact('t'); END $$; }

permutation a_update b_update_other c_read b_update a_commit c_read
permutation a_update a_update a_update b_update a_commit
permutation a_update b_update a_rollback
permutation a_update_all b_update a_commit c_read
permutation a_update b_update_zeros a_commit c_read
permutation a_update b_delete a_commit
permutation a_rekey b_update a_commit
permutation a_delete b_update a_commit
permutation a_savepoint a_delete b_update a_rollback_to a_commit c_read
permutation a_update b_merge a_commit c_read
permutation a_delete b_merge a_commit c_read
permutation a_move b_update_moved a_commit

permutation b_snapshot a_update b_update a_commit b_commit
permutation b_snapshot a_delete a_commit c_compact b_delete b_commit
permutation b_snapshot a_update b_update a_rollback b_commit c_read
permutation b_snapshot a_update a_commit c_compact b_update_other b_commit c_read

permutation a_insert b_insert a_commit
permutation a_insert b_insert a_rollback c_read
permutation a_load b_insert a_commit
permutation a_load b_insert a_rollback c_read
permutation a_delete b_reinsert a_commit c_read
permutation a_delete b_reinsert a_rollback
permutation a_insert b_upsert a_commit
permutation a_load b_upsert a_commit
permutation a_delete b_upsert a_commit
permutation a_update b_upsert a_commit
permutation b_snapshot a_insert a_commit b_ignore b_commit

permutation a_update c_compact b_update a_commit c_compact c_read
permutation a_insert a_delete c_compact a_commit c_compact c_read

# A transaction's cached row marks must be invalidated by a concurrent change.
permutation b_lookup a_update a_commit b_update b_commit
permutation b_lookup a_delete b_update a_rollback b_commit
permutation a_delete b_lookup a_commit b_reinsert b_commit
permutation a_delete b_lookup a_rollback b_reinsert b_commit
permutation b_lookup a_update a_commit c_compact b_upsert b_commit c_read
permutation a_savepoint a_delete a_rollback_to a_update a_update a_commit c_read
