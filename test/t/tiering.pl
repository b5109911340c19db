# Tiering policies, and how the background workers handle lock conflicts, errors and termination.
use strict;
use warnings;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $node = create_node('main', init => [ allows_streaming => 1 ],
    conf => "$NO_MAINTENANCE_CONF yezzey.maintenance_interval = 30ms");

# Returns a query for the names of the partitions of $parent that are converted and offloaded.
sub make_tiered_query
{
    my ($parent) = @_;
    return "SELECT string_agg(relname, ' ' ORDER BY relname)
            FROM pg_partition_tree('$parent') JOIN pg_class ON pg_class.oid = relid
            JOIN pg_am ON pg_am.oid = relam
            WHERE amname = 'ao_column' AND 'offload_policy=remote_always' = ANY (reloptions)";
}

# Returns SQL for a partition of "events" from $start_day to $end_day, relative to today, with the clauses $clauses.
sub make_partition_sql
{
    my ($name, $start_day, $end_day, $clauses) = @_;
    return "CREATE TABLE $name PARTITION OF events
            FOR VALUES FROM (current_date + $start_day) TO (current_date + $end_day) ${\($clauses // '')};";
}

$node->run_sql('CREATE TABLE events (day date, k int, PRIMARY KEY (day, k)) PARTITION BY RANGE (day);'
      . make_partition_sql('heap', -100, -80) . make_partition_sql('by_row', -80, -60, 'USING ao_row')
      . make_partition_sql('nested', -60, -50, 'PARTITION BY HASH (k)') . make_partition_sql('busy', -50, -40)
      . make_partition_sql('straddling', -40, -20) . <<'END');
CREATE TABLE nested_0 PARTITION OF nested FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE rest PARTITION OF events DEFAULT;
CREATE TABLE reference AS SELECT current_date - k % 120 AS day, k FROM generate_series(1, 6000) AS k;
INSERT INTO events TABLE reference;
CREATE TABLE by_number (k int) PARTITION BY RANGE (k);
CREATE ROLE plain;
END

like($node->get_sql_error("SELECT yezzey_set_tiering_policy('by_number', '1 day')"), qr/42809/,
    'a partition key that is not a time is rejected');
like($node->get_sql_error("SELECT yezzey_set_tiering_policy('events', '-1 day')"), qr/22023/,
    'a negative age is rejected');
like($node->get_sql_error("SET ROLE plain; SELECT yezzey_set_tiering_policy('events', '1 day')"),
    qr/42501/, 'a role that does not own the table is rejected');

my $reader = $node->background_psql('postgres');
$reader->query_safe('BEGIN; SELECT count(*) FROM busy');
$node->run_sql("SET intervalstyle = sql_standard; SELECT yezzey_set_tiering_policy('events', '30 days')");
wait_until_equal($node, make_tiered_query('events'), 'by_row heap nested_0',
    'old partitions of every kind are offloaded');
wait_until_equal($node, 'SELECT relation, older_than, last_result, last_error FROM yezzey.tiering',
    'events|30 days|0 moved, 1 postponed, 0 failed|', 'a locked partition is postponed');
$reader->quit;
$node->restart;
wait_until_equal($node, make_tiered_query('events'), 'busy by_row heap nested_0',
    'the postponed partition is offloaded after a restart');
$node->check_same_rows('events', 'reference', 'no row has changed');
is($node->run_sql("SELECT bool_and(external_bytes > 0) FROM yezzey_offload_relation_status('events')"),
    't', 'the data is in the store');

subtest 'older snapshots' => sub {
    my $digest_query = 'SELECT count(*), sum(k) FROM past';
    my $session = $node->background_psql('postgres');

    $node->run_sql('CREATE TABLE past (day date, k int) PARTITION BY RANGE (day);' . join '', map {
        my ($year, $method, $count) = @$_;
        "CREATE TABLE past_$year PARTITION OF past FOR VALUES FROM ('$year-01-01') TO ('$year-12-31') USING $method;
         INSERT INTO past SELECT '$year-06-01', generate_series(1, $count);"
    } [ 2001, 'heap', 5000 ], [ 2002, 'ao_row', 100 ], [ 2003, 'heap', 100 ], [ 2004, 'ao_row', 100 ],
      [ 2005, 'heap', 100 ], [ 2006, 'ao_row', 100 ]);
    $node->run_sql('CREATE INDEX ON past (k)');
    my $before = $node->run_sql($digest_query);

    $session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    $node->run_sql("DELETE FROM past WHERE k = 1 AND day BETWEEN '2003-01-01' AND '2004-12-31';
                    INSERT INTO past VALUES ('2005-06-01', 7), ('2006-06-01', 7);
                    SELECT yezzey_set_tiering_policy('past', '1 day')");
    wait_until_equal($node, "SELECT last_result FROM yezzey.tiering WHERE relation = 'past'::regclass",
        '0 moved, 4 postponed, 0 failed', 'partitions that changed after the snapshot are postponed');
    is($node->run_sql(make_tiered_query('past')), 'past_2001 past_2002', 'unchanged partitions are offloaded');
    is($session->query_safe($digest_query), $before, 'the snapshot still sees the same rows');
    is($session->query_safe('SET enable_seqscan = off; SELECT count(*) FROM past WHERE k = 1'), 6,
        'the snapshot sees the same rows through an index');
    $session->quit;
    wait_until_equal($node, make_tiered_query('past'), join(' ', map { "past_$_" } 2001 .. 2006),
        'all partitions are offloaded once the snapshot ends');
    is($node->run_sql($digest_query), '5500|12527762', 'the offloaded partitions include the changes');
    $node->run_sql('DROP TABLE past');
};

subtest 'a standby without feedback' => sub {
    $node->run_sql("CREATE TABLE past (day date) PARTITION BY RANGE (day);
                    CREATE TABLE past_all PARTITION OF past FOR VALUES FROM (MINVALUE) TO ('2002-01-01')");
    my $standby = create_node_from_backup('standby', $node, conf => 'max_standby_streaming_delay = 0');
    my $session = $standby->background_psql('postgres', on_error_stop => 0);

    $session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    $node->run_sql("INSERT INTO past VALUES ('2001-01-01'); SELECT yezzey_set_tiering_policy('past', '1 day')");
    wait_until_equal($node, make_tiered_query('past'), 'past_all', 'a standby without feedback does not delay tiering');
    $node->wait_for_catchup($standby);
    like(slurp_file($standby->logfile), qr/conflict with recovery/,
        "the standby's older snapshot gets a recovery conflict");
    is($standby->run_sql('SELECT count(*) FROM past'), 1, 'a new snapshot on the standby sees the row');
    $session->{run}->kill_kill;
    $standby->stop;
    $node->run_sql('DROP TABLE past');
};

subtest 'lock conflicts and errors' => sub {
    $node->run_sql(<<'END');
CREATE TABLE test_mode AS SELECT 'pass' AS mode;
GRANT SELECT ON test_mode TO plain;
CREATE FUNCTION index_function(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    CASE (SELECT mode FROM public.test_mode)
        WHEN 'fail' THEN RAISE 'indexed as %', current_user;
        WHEN 'slow' THEN PERFORM pg_sleep(1);
        ELSE NULL;
    END CASE;
    RETURN k;
END $$;
CREATE INDEX by_function ON straddling (index_function(k));
ALTER TABLE straddling OWNER TO plain;
UPDATE test_mode SET mode = 'fail';
SELECT yezzey_set_tiering_policy('public', 'events', '10 days');
END
    wait_until_equal($node, 'SELECT last_result, last_error FROM yezzey.tiering',
        '0 moved, 0 postponed, 1 failed|indexed as plain', "the error is recorded, and index expressions run as the table's owner");

    my $is_converting_query = "SELECT count(*) = 1 FROM pg_stat_activity
                               WHERE backend_type = 'yezzey tiering' AND wait_event = 'PgSleep'";
    $node->run_sql("UPDATE test_mode SET mode = 'slow'");
    wait_until_equal($node, $is_converting_query, 't', 'a long conversion runs');
    is($node->run_sql("SET lock_timeout = '10s'; SELECT count(*) FROM events"), 6000,
        'a conflicting query cancels the conversion');

    wait_until_equal($node, $is_converting_query, 't', 'the canceled conversion is retried');
    $node->safe_psql('template1', 'CREATE DATABASE copied TEMPLATE postgres');
    $node->run_sql('DROP DATABASE copied');
    $node->run_sql("SELECT yezzey_set_tiering_policy('events', NULL); DROP INDEX by_function");
    is($node->run_sql('SELECT count(*) FROM yezzey.tiering'), 0, 'null removes the policy');
};

subtest 'a crash during a conversion' => sub {
    $node->run_sql("CREATE TABLE past (day date) PARTITION BY RANGE (day);
                    CREATE TABLE past_all PARTITION OF past FOR VALUES FROM (MINVALUE) TO ('2002-01-01');
                    INSERT INTO past VALUES ('2001-01-01')");
    my $lock_holder = $node->background_psql('postgres');
    $lock_holder->query_safe('SELECT pg_advisory_lock(7979)');
    $node->alter_system('yezzey.debug_fault' => 'tier-converted:wait');
    $node->run_sql("SELECT yezzey_set_tiering_policy('past', '1 day')");
    wait_until_equal($node, 'SELECT count(*) FROM pg_locks WHERE objid = 7979 AND NOT granted', 1,
        'a rewrite is about to commit');
    $node->stop('immediate');
    $lock_holder->{run}->kill_kill;
    $node->start;
    wait_until_equal($node, make_tiered_query('past'), 'past_all', 'the conversion is repeated after the crash');
    is($node->run_sql('TABLE past'), '2001-01-01', 'the partition keeps its row');
    $node->run_sql('DROP TABLE past');
};

subtest 'pg_dump' => sub {
    my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

    $node->run_sql(<<'END');
CREATE TABLE logs (at timestamptz) PARTITION BY RANGE (at);
SELECT yezzey_set_tiering_policy('logs', '1 mon');
CREATE DATABASE restored;
END
    $node->command_ok([ 'pg_dump', '--table=logs', "--file=$dump", 'postgres' ], 'pg_dump of a tiered table succeeds');
    $node->safe_psql('restored', "CREATE EXTENSION yezzey;\n" . slurp_file($dump));
    $node->safe_psql('restored', "CREATE TABLE old PARTITION OF logs
        FOR VALUES FROM (MINVALUE) TO ('2020-01-01'); INSERT INTO logs VALUES ('2019-01-01')");
    wait_until_equal($node, make_tiered_query('logs'), 'old', 'the restored policy works', 'restored');
    $node->run_sql('DROP DATABASE restored; DROP TABLE logs');
};

subtest 'pg_partman' => sub {
    plan skip_all => 'pg_partman is not installed for this server'
      unless $node->run_sql("SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_partman'");

    $node->run_sql(<<'END');
CREATE SCHEMA partman;
CREATE EXTENSION pg_partman SCHEMA partman;
CREATE TABLE metrics (at timestamp NOT NULL, k int) PARTITION BY RANGE (at);
SELECT partman.create_parent(
    'public.metrics', 'at', p_interval => '1 day', p_start_partition => (current_date - 5)::text,
    p_type => (SELECT CASE WHEN extversion < '5' THEN 'native' ELSE 'range' END
               FROM pg_extension WHERE extname = 'pg_partman'));
INSERT INTO metrics SELECT current_date - k % 6, k FROM generate_series(1, 600) AS k;
SELECT yezzey_set_tiering_policy('metrics', '2 days');
END
    wait_until_equal($node, "SELECT count(*) FROM yezzey_offload_relation_status('metrics') WHERE external_bytes > 0",
        3, "pg_partman's old partitions are tiered");
    $node->run_sql("UPDATE partman.part_config SET premake = 8, retention = '3 days', retention_keep_table = false;
                    SELECT partman.run_maintenance()");
    is($node->run_sql("SELECT count(*), to_regclass('metrics_default') IS NOT NULL FROM metrics"), '400|t',
        'pg_partman drops tiered partitions');
    is($node->run_sql("SELECT count(*) FROM yezzey_offload_relation_status('metrics')"), 1,
        'pg_partman creates new partitions as heap tables');
    $node->run_sql('DROP TABLE metrics');
};

subtest 'a launcher that is terminated' => sub {
    my $from_workers = "FROM pg_stat_activity WHERE backend_type = 'yezzey tiering'";
    my $lock_holder  = $node->background_psql('postgres');

    $node->run_sql("CREATE TABLE past (day date) PARTITION BY RANGE (day);
                    CREATE TABLE past_all PARTITION OF past FOR VALUES FROM (MINVALUE) TO ('2002-01-01')");
    $lock_holder->query_safe('SELECT pg_advisory_lock(7979)');
    $node->alter_system('yezzey.debug_fault' => 'tier-converted:wait');
    $node->run_sql("SELECT yezzey_set_tiering_policy('past', '1 day')");
    wait_until_equal($node, "SELECT count(*) $from_workers AND wait_event = 'advisory'", 1,
        'the launcher has started a tiering worker');

    my $pid = $node->run_sql("SELECT pid $from_workers");
    $node->run_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'yezzey launcher'");
    wait_until_equal($node, "SELECT count(*) $from_workers AND pid = $pid", 0, 'the worker exits with its launcher');
    like(slurp_file($node->logfile), qr/\[$pid\].*FATAL: +terminating background worker/,
        "the worker's termination is logged");
    $lock_holder->quit;
    wait_until_equal($node, make_tiered_query('past'), 'past_all', 'the next launcher finishes the conversion');
    $node->run_sql('DROP TABLE past');
};

subtest 'idle databases' => sub {
    $node->run_sql('CREATE DATABASE idle');
    $node->alter_system(log_min_messages => 'debug1', 'yezzey.gc_interval' => 0);

    # Only database postgres has writes, so only it should get maintenance workers.
    $node->run_sql("CREATE TABLE busy_table (k int) USING ao_column");
    my $commit_count_query = "SELECT xact_commit FROM pg_stat_database WHERE datname = 'idle'";
    wait_for_maintenance_cycle($node) for 1 .. 3;
    my $before = $node->run_sql($commit_count_query);
    wait_for_maintenance_cycle($node) for 1 .. 3;
    is($node->run_sql($commit_count_query), $before,
        'no worker connects to an idle database while others are maintained');

    $node->safe_psql('idle', "CREATE EXTENSION yezzey; CREATE TABLE past (day date) PARTITION BY RANGE (day);
        CREATE TABLE past_all PARTITION OF past FOR VALUES FROM (MINVALUE) TO ('2002-01-01')");
    wait_for_maintenance_cycle($node) for 1 .. 3;
    $node->safe_psql('idle', "SELECT yezzey_set_tiering_policy('past', '1 day')");
    wait_until_equal($node, make_tiered_query('past'), 'past_all',
        'a database is maintained once it has a tiering policy', 'idle');
};

done_testing;
