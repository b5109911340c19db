# SERIALIZABLE detects anomalies, and does not abort transactions that do not conflict.

setup
{
    CREATE TABLE t (k int PRIMARY KEY, v int) USING ao_column;
    CREATE TABLE u (k int, v int) USING ao_column;
    INSERT INTO t VALUES (1, 1), (2, 1);
    INSERT INTO u VALUES (1, 1), (2, 1);
}
setup { DO $$ BEGIN PERFORM yezzey_offload_relation('t'), yezzey_offload_relation('u'); END $$; }
teardown { DROP TABLE t, u; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_sum { SELECT sum(v) FROM t; }
step a_count { SELECT count(*) FROM u; }
step a_lookup { SET LOCAL enable_seqscan = off; SELECT v FROM t WHERE k = 2; }
step a_update { UPDATE t SET v = 0 WHERE k = 1; }
step a_delete { DELETE FROM t WHERE k = 1; }
step a_insert { INSERT INTO u VALUES (3, 1); }
step a_load { INSERT INTO u SELECT g, 1 FROM generate_series(1, 5000) g; }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_start { SELECT 1; }
step b_sum { SELECT sum(v) FROM t; }
step b_count { SELECT count(*) FROM u; }
step b_lookup { SET LOCAL enable_seqscan = off; SELECT v FROM t WHERE k = 1; }
step b_update { UPDATE t SET v = 0 WHERE k = 2; }
step b_insert { INSERT INTO u VALUES (4, 1); }
step b_commit { COMMIT; }

session c
step c_compact { DO $$ BEGIN PERFORM yezzey_compact('t'), yezzey_compact('u'); END $$; }

# Write skew, with the reads before and after the other transaction's write.
permutation a_sum b_sum a_update b_update a_commit b_commit
permutation a_lookup b_lookup a_update b_update a_commit b_commit
permutation a_sum a_delete b_sum b_update a_commit b_commit
permutation a_sum b_sum c_compact a_update b_update a_commit b_commit

# Phantoms.
permutation a_count b_count a_insert b_insert a_commit b_commit
permutation a_count a_insert b_count b_insert a_commit b_commit
permutation a_count a_load b_count b_insert a_commit b_commit
permutation b_start a_count a_insert a_commit c_compact b_count b_insert b_commit

# Different tables.
permutation a_sum b_count a_update b_insert a_commit b_commit
