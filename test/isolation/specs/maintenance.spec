# Offload, load and compaction with concurrent sessions. A fault point pauses each of them partway.

setup
{
    CREATE TABLE t (k int PRIMARY KEY, v int) USING ao_column WITH (autovacuum_enabled = off);
    INSERT INTO t SELECT g, 0 FROM generate_series(1, 5000) g;
    INSERT INTO t VALUES (0, 0);
}
teardown { DROP TABLE t; }

session lock_holder
step block { DO $$ BEGIN PERFORM pg_advisory_lock(7979); END $$; }
step unblock { DO $$ BEGIN PERFORM pg_advisory_unlock(7979); END $$; }
step show_progress { SELECT reloid::regclass, activity, bytes_total > 0 AS has_total, bytes_done > 0 AS has_started FROM yezzey.stat_progress; }
step show_state
{
    SELECT policy, local_bytes > 0 AS is_local, external_bytes > 0 AS is_remote, t.*
    FROM yezzey.tables, (SELECT count(*), sum(k) AS keys, sum(v) AS vals FROM t) t WHERE reloid = 't'::regclass;
}

session maintainer
setup { SET client_min_messages = warning; RESET yezzey.debug_fault; }
step begin { BEGIN; }
step offload { DO $$ BEGIN PERFORM yezzey_offload_relation('t'); END $$; }
step paused_offload { SET yezzey.debug_fault = 'offload-uploaded:wait'; DO $$ BEGIN PERFORM yezzey_offload_relation('t'); END $$; }
step paused_load { SET yezzey.debug_fault = 'load-copied:wait'; DO $$ BEGIN PERFORM yezzey_load_relation('t'); END $$; }
step paused_flush { SET yezzey.debug_fault = 'flush-written:wait'; DO $$ BEGIN PERFORM yezzey_compact('t'); END $$; }
step paused_merge { SET yezzey.debug_fault = 'merge-written:wait'; DO $$ BEGIN PERFORM yezzey_compact('t'); END $$; }
step vacuum { VACUUM t; }
step commit { COMMIT; }

session writer
setup { SET client_min_messages = warning; }
step w_begin { BEGIN; }
step write { INSERT INTO t SELECT g, 1 FROM generate_series(5001, 10000) g; UPDATE t SET v = v + 1 WHERE k <= 10; DELETE FROM t WHERE k = 20; }
step insert_duplicate { INSERT INTO t VALUES (0, 1); }
step w_offload { DO $$ BEGIN PERFORM yezzey_offload_relation('t'); END $$; }
step w_commit { COMMIT; }

session loader
step load_more { INSERT INTO t SELECT g, 0 FROM generate_series(20001, 25000) g; }
step show_segments { SELECT segno, tupcount, modcount FROM yezzey.aoseg WHERE reloid = 't'::regclass ORDER BY 1; }

# Readers and writers continue during the transfer, and the rows written meanwhile are moved too.
permutation block paused_offload show_progress write show_state unblock show_state show_progress
permutation offload block paused_load show_progress write show_state unblock show_state

# The second of two offloads waits, and finds nothing to do.
permutation begin offload w_offload commit show_state show_segments

# Rows that are being moved can be changed, and still count as duplicates.
permutation block paused_flush insert_duplicate write unblock insert_duplicate show_state
permutation load_more block paused_merge show_progress insert_duplicate write unblock insert_duplicate show_state

# Bulk inserts do not wait for each other, and VACUUM keeps their uncommitted pages.
permutation w_begin write load_more vacuum w_commit show_state show_segments
