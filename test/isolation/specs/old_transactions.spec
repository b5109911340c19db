# Long-running transactions must neither make deleted rows visible nor slow down row locks.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, v text) USING ao_column;
    INSERT INTO t VALUES (1, 'old'), (2, 'old'), (3, 'old');
}

teardown { DROP TABLE t; }

session reader
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS one; }
step drop_snapshot { COMMIT; }

session early
step take_early_id { BEGIN; SELECT txid_current() > 0 AS has_id; }
step compact_late { SELECT yezzey_compact('t'); COMMIT; }
step rewrite_catalog { VACUUM FULL yezzey.row_mark; }

session observer
step take_next_id { BEGIN; SELECT txid_current() > 0 AS has_id; }
step look_up { BEGIN; SET LOCAL enable_seqscan = off; SELECT v FROM t WHERE id = 2; }
step look_up_again { SELECT v FROM t WHERE id = 2; }
step finish { COMMIT; }

session writer
step delete { DELETE FROM t WHERE id = 1; }
step compact { SELECT yezzey_compact('t'); }
step insert { INSERT INTO t VALUES (1, 'new') ON CONFLICT DO NOTHING RETURNING *; }
step insert_duplicate { INSERT INTO t VALUES (1, 'new'); }
step lock_repeatedly {
    DO $$ BEGIN
        FOR i IN 1..200 LOOP PERFORM FROM t WHERE id = 2 FOR KEY SHARE; COMMIT; END LOOP;
    END $$;
}
step count_marks_read {
    BEGIN;
    SELECT pg_stat_get_xact_tuples_fetched('yezzey.row_mark_by_key'::regclass) AS marks INTO TEMP initial_count;
    SELECT v FROM t WHERE id = 2 FOR KEY SHARE;
    SELECT pg_stat_get_xact_tuples_fetched('yezzey.row_mark_by_key'::regclass) - marks < 10 AS is_bounded FROM initial_count;
    ROLLBACK;
}

# The transaction that applies the tombstone began before the flush that moved its row.
permutation take_snapshot delete take_early_id take_next_id compact drop_snapshot compact_late insert finish

# A uniqueness check must not wait for a catalog while it holds an index page.
permutation look_up rewrite_catalog insert_duplicate(rewrite_catalog) look_up_again finish

permutation take_snapshot lock_repeatedly count_marks_read drop_snapshot
