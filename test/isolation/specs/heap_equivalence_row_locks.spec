# The four row-lock modes against each other and against writers, and foreign keys, which use them.

setup
{
    CREATE TABLE t (k int PRIMARY KEY, v int) USING ao_column;
    INSERT INTO t SELECT g, 0 FROM generate_series(1, 5) g;
    CREATE TABLE child (k int REFERENCES t) USING ao_column;
}
setup { DO $$ BEGIN PERFORM yezzey_offload_relation('t'), yezzey_offload_relation('child'); END $$; }
teardown { DROP TABLE child, t; }

session a
setup { BEGIN; SET deadlock_timeout = '100s'; }
step a_lock_each { SELECT (SELECT k FROM t WHERE k = 1 FOR KEY SHARE) + (SELECT k FROM t WHERE k = 2 FOR SHARE) + (SELECT k FROM t WHERE k = 3 FOR NO KEY UPDATE) + (SELECT k FROM t WHERE k = 4 FOR UPDATE) AS sum; }
step a_write_each { UPDATE t SET v = 1 WHERE k = 1; UPDATE t SET k = 20 WHERE k = 2; DELETE FROM t WHERE k = 3; }
step a_lock { SELECT * FROM t WHERE k = 1 FOR UPDATE; }
step a_share { SELECT * FROM t WHERE k = 1 FOR SHARE; }
step a_update { UPDATE t SET v = v + 1 WHERE k = 1; }
step a_update_second { UPDATE t SET v = v + 1 WHERE k = 2; }
step a_delete { DELETE FROM t WHERE k = 1; }
step a_insert_child { INSERT INTO child VALUES (1); }
step a_savepoint { SAVEPOINT s; }
step a_rollback_to { ROLLBACK TO s; }
step a_commit { COMMIT; }

session b
setup { SET deadlock_timeout = '10ms'; }
step b_begin { BEGIN; }
step b_key_share { SELECT k FROM t ORDER BY k FOR KEY SHARE SKIP LOCKED; }
step b_share { SELECT k FROM t ORDER BY k FOR SHARE SKIP LOCKED; }
step b_no_key { SELECT k FROM t ORDER BY k FOR NO KEY UPDATE SKIP LOCKED; }
step b_exclusive { SELECT k FROM t ORDER BY k FOR UPDATE SKIP LOCKED; }
step b_nowait { SELECT * FROM t WHERE k = 1 FOR UPDATE NOWAIT; }
step b_lock { SELECT * FROM t WHERE k = 1 FOR UPDATE; }
step b_share_first { SELECT * FROM t WHERE k = 1 FOR SHARE; }
step b_update { UPDATE t SET v = v + 10 WHERE k = 1; }
step b_update_second { UPDATE t SET v = v + 10 WHERE k = 2; }
step b_rekey { UPDATE t SET k = 10 WHERE k = 1; }
step b_delete { DELETE FROM t WHERE k = 1; }
step b_insert_child { INSERT INTO child VALUES (1); }
step b_commit { COMMIT; }

session c
step c_delete { DELETE FROM t WHERE k = 1; }
step c_compact { DO $$ BEGIN PERFORM yezzey_compact('t'); END $$; }
step c_read { SELECT * FROM t ORDER BY k; }

permutation a_lock_each b_key_share b_share b_no_key b_exclusive a_commit b_exclusive
permutation a_lock_each c_compact b_key_share b_share b_no_key b_exclusive a_commit
permutation a_write_each b_key_share b_share b_exclusive a_commit
permutation a_lock b_nowait b_update a_update a_commit c_read
permutation a_update b_lock a_commit
permutation a_delete b_lock a_commit
permutation a_savepoint a_lock b_lock a_rollback_to a_commit
permutation a_share a_savepoint a_update a_rollback_to b_share_first b_nowait a_commit
permutation a_share b_begin b_share_first c_delete a_commit b_commit c_read
permutation a_update b_begin b_update_second a_update_second(b_update) b_update(*) b_commit a_commit c_read

permutation a_insert_child b_delete a_commit
permutation a_insert_child b_rekey a_commit
permutation a_insert_child b_update b_update c_compact c_delete a_commit c_read
permutation a_update b_begin b_insert_child a_commit c_delete b_commit c_read
permutation a_delete b_insert_child a_commit
