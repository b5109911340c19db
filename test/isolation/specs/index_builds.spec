# Indexes that are built or summarized during a concurrent insert must not miss its rows.

setup
{
    CREATE TABLE t (k int, v int) USING ao_column WITH (autovacuum_enabled = off);
    CREATE INDEX t_brin ON t USING brin (k) WITH (pages_per_range = 1);
    INSERT INTO t SELECT g, g FROM generate_series(1, 1000) g;
}
teardown { DROP TABLE t; }

session lock_holder
step block { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step unblock { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }

# The statement blocks on the advisory lock with 5,000 rows in its write buffer.
session writer
step load
{
    INSERT INTO t SELECT g, g FROM generate_series(1001, 6001) g
    WHERE g <= 6000 OR pg_advisory_xact_lock(1) IS NULL;
}

session builder
setup { SET enable_seqscan = off; }
step summarize { SELECT brin_summarize_new_values('t_brin') > 0 AS summarized; }
step build { CREATE UNIQUE INDEX CONCURRENTLY ON t (v); }
step count { SELECT (SELECT count(*) FROM t WHERE k > 500) AS by_k, (SELECT count(*) FROM t WHERE v > 500) AS by_v; }

permutation block load summarize(load) unblock count
permutation block load build(load) unblock count
