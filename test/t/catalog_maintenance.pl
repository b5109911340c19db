# Maintenance commands that reach the extension's catalogs lose no row and fail no writer.
use strict;
use warnings;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $node = create_node('main', init => [ allows_streaming => 1 ], conf => $NO_MAINTENANCE_CONF . <<'END');
allow_in_place_tablespaces = on
deadlock_timeout = 100ms
hot_standby_feedback = on
wal_receiver_status_interval = 1
END
my $standby = create_node_from_backup('standby', $node);

# A value that is long and incompressible enough to be stored in the delta store's TOAST table.
my $LARGE_VALUE = q{(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) AS n)};

$node->run_sql(<<"END");
CREATE SEQUENCE keys START 10000;
CREATE TABLE actual (k int, v text) USING ao_column;
CREATE TABLE expected (k int, v text);
INSERT INTO actual @{[ make_rows_query(1, 5000) ]};
INSERT INTO expected @{[ make_rows_query(1, 5000) ]};
CREATE INDEX ON actual (k);
CREATE INDEX ON expected (k);
END

# Returns $statement for both tables, with each name in place of "$table".
sub repeat_for_tables
{
    my ($statement) = @_;
    return join '', map { $statement =~ s/\$table/$_/gr . ";\n" } qw(actual expected);
}

# Runs each of @statements while pgbench changes both tables.
sub check_with_concurrent_writers
{
    my (@statements) = @_;
    my $script = $node->basedir . '/writer.sql';
    my $log    = '';

    unlink $script;
    append_to_file($script,
            "SELECT nextval('keys') AS key \\gset\nBEGIN;\n"
          . repeat_for_tables('UPDATE $table SET v = md5(v) WHERE k = :client_id + 1')
          . repeat_for_tables(q{INSERT INTO $table VALUES (:key, 'new')})
          . repeat_for_tables('DELETE FROM $table WHERE k = :key - 9000')
          . "COMMIT;\n");

    my $writers = IPC::Run::start(
        [ qw(pgbench -n -c 3 -R 300 -T 600 -f), $script, $node->connstr('postgres') ], '&>', \$log);

    for my $statement (@statements) {
        my $key = $node->run_sql('SELECT last_value FROM keys');

        wait_until('the writers commit', sub { $node->run_sql("SELECT last_value > $key + 5 FROM keys") eq 't' });
        is($node->get_sql_error($statement), '', "$statement succeeds");
    }
    $writers->kill_kill;
    $node->poll_query_until('postgres',
        q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'});
    unlike($log, qr/error/i, 'no writer was aborted');
    unlike(slurp_file($node->logfile), qr/deadlock detected/, 'no deadlock occurred');
    return $node->check_same_rows('actual', 'expected', 'the table equals the heap');
}

sub list_invalid_indexes
{
    return split /\n/, $node->run_sql('SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid');
}

subtest 'concurrent writers' => sub {
    my $toast_table = $node->run_sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE oid = 'yezzey.delta'::regclass});

    $node->run_sql(q{
        CREATE TABLESPACE other LOCATION '';
        CREATE ROLE installer SUPERUSER;
        CREATE ROLE successor SUPERUSER;
        SELECT format('ALTER MATERIALIZED VIEW yezzey.%I OWNER TO installer', matviewname) FROM pg_matviews \gexec
        ALTER TABLE actual OWNER TO installer});
    check_with_concurrent_writers(
        'REINDEX DATABASE CONCURRENTLY postgres',
        'REINDEX (CONCURRENTLY, TABLESPACE other) SCHEMA yezzey',
        'REINDEX TABLE CONCURRENTLY yezzey.delta',
        "REINDEX TABLE CONCURRENTLY $toast_table",
        'REINDEX INDEX CONCURRENTLY yezzey.row_mark_by_key',
        'REINDEX (TABLESPACE pg_default) SCHEMA yezzey',
        ('REINDEX TABLE yezzey.row_mark', 'REINDEX INDEX yezzey.delta_by_row') x 3,
        'VACUUM (FULL, ANALYZE) yezzey.delta, yezzey.row_mark, yezzey.stripe, yezzey.chunk',
        'ALTER MATERIALIZED VIEW ALL IN TABLESPACE pg_default SET TABLESPACE other',
        'ALTER INDEX ALL IN TABLESPACE pg_default SET TABLESPACE other',
        'REASSIGN OWNED BY installer TO successor',
        'ANALYZE',
        'CLUSTER yezzey.delta USING delta_by_row',
        'REFRESH MATERIALIZED VIEW yezzey.delta',
        'REFRESH MATERIALIZED VIEW CONCURRENTLY yezzey.row_mark',
        'SET search_path = yezzey; REFRESH MATERIALIZED VIEW stripe WITH NO DATA');
};

subtest 'a canceled concurrent REINDEX' => sub {
    my $reader = $node->background_psql('postgres');

    # An old snapshot blocks the REINDEX before the index swap, and a lock blocks it afterwards.
    for my $case ([ ccnew => 'ISOLATION LEVEL REPEATABLE READ; SELECT 1' ],
        [ ccold => '; SELECT count(*) FROM yezzey.delta' ]) {
        my ($suffix, $begin) = @$case;

        $reader->query_safe("BEGIN $begin");
        like($node->get_sql_error(q{SET lock_timeout = '200ms'; REINDEX TABLE CONCURRENTLY yezzey.delta}),
            qr/lock timeout/, 'the concurrent REINDEX times out');
        $reader->query_safe('COMMIT');
        is(scalar(grep { /_$suffix$/ } list_invalid_indexes()), 2, "the canceled REINDEX leaves $suffix indexes");
        $node->run_sql(repeat_for_tables(qq{INSERT INTO \$table VALUES (-1, $LARGE_VALUE)}));
        $node->run_sql("DROP INDEX CONCURRENTLY $_") for list_invalid_indexes();
        $node->check_same_rows('actual', 'expected', "dropping the $suffix indexes loses no row");
    }
    like($node->get_sql_error('DROP INDEX yezzey.delta_by_row'), qr/maintained by extension/,
        'a valid catalog index cannot be dropped');
    $reader->quit;
};

subtest 'an old snapshot on a standby' => sub {
    my $reader = $standby->background_psql('postgres');
    my $digest_query = 'SELECT count(*), sum(hashtext(whole_row::text)) FROM %s AS whole_row';

    $node->wait_for_catchup($standby);
    $reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    $node->poll_query_until('postgres', 'SELECT backend_xmin IS NOT NULL FROM pg_stat_replication');
    $node->run_sql(repeat_for_tables('DELETE FROM $table WHERE k % 3 = 0') . q{SELECT yezzey_compact('actual')});
    $node->run_sql('REINDEX SCHEMA CONCURRENTLY yezzey');
    $node->wait_for_catchup($standby);
    is( $reader->query_safe(sprintf $digest_query, 'actual'),
        $reader->query_safe(sprintf $digest_query, 'expected'),
        'an old snapshot finds its rows through concurrently rebuilt indexes');
    $reader->quit;
};

subtest 'vacuum does not truncate a catalog' => sub {
    my $sizes_query = q{SELECT pg_relation_size(oid), pg_relation_size(reltoastrelid) FROM pg_class WHERE oid = 'yezzey.delta'::regclass};

    $standby->stop;
    $node->run_sql(qq{
        INSERT INTO actual @{[ make_rows_query(-4000, -2) ]};
        INSERT INTO actual SELECT -1, $LARGE_VALUE FROM generate_series(1, 10);
        SELECT yezzey_compact('actual')});

    my $sizes = $node->run_sql($sizes_query);
    for my $statement ('VACUUM yezzey.delta', 'VACUUM (TRUNCATE) yezzey.delta', 'VACUUM (TRUNCATE true)') {
        is($node->run_sql("$statement; $sizes_query"), $sizes, "$statement does not shrink the delta store");
    }
    is($node->run_sql(q{VACUUM FULL yezzey.delta; SELECT pg_relation_size('yezzey.delta')}), 0,
        'VACUUM FULL shows that the delta store was empty');
    like($node->get_sql_error("ALTER MATERIALIZED VIEW yezzey.delta $_"), qr/maintained by extension/, "$_ is rejected")
      for 'RESET (vacuum_truncate)', 'SET (toast.vacuum_truncate = on)';
};

done_testing;
