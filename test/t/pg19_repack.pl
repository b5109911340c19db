# The REPACK command of PostgreSQL 19, on append-optimized tables and on the extension's catalogs.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $node = create_node('main', init => [ allows_streaming => 1 ], conf => $NO_MAINTENANCE_CONF);

plan skip_all => 'needs PostgreSQL 19' if $node->run_sql('SHOW server_version_num') < 190000;

my @tables = qw(by_column by_row partitioned);

$node->run_sql(q{
    CREATE TABLE expected (k int PRIMARY KEY, v text);
    CREATE TABLE by_column (k int PRIMARY KEY, v text) USING ao_column WITH (offload_policy = remote_always);
    CREATE TABLE by_row (k int PRIMARY KEY, v text) USING ao_row;
    CREATE TABLE partitioned (k int PRIMARY KEY, v text) PARTITION BY HASH (k);
    CREATE TABLE even PARTITION OF partitioned FOR VALUES WITH (MODULUS 2, REMAINDER 0) USING ao_column;
    CREATE TABLE odd PARTITION OF partitioned FOR VALUES WITH (MODULUS 2, REMAINDER 1) USING heap});
$node->run_sql("INSERT INTO $_ " . make_rows_query(1, 10000)) for 'expected', @tables;

my $round = 0;

# Leaves tombstones, and rows in the delta store.
sub change_tables
{
    $round++;
    return $node->run_sql(join '',
        map { "UPDATE $_ SET v = md5(v) WHERE k % 50 = $round; DELETE FROM $_ WHERE k % 97 = $round;" } 'expected', @tables);
}

sub get_file_number
{
    my ($relation) = @_;
    return $node->run_sql("SELECT pg_relation_filenode('$relation')");
}

# Runs $statement after some changes, and checks whether it rewrites $relation.
sub check_repack
{
    my ($statement, $relation, $should_rewrite, $error_pattern) = @_;
    my $file_number = get_file_number($relation);

    change_tables();
    like($node->get_sql_error($statement), $error_pattern // qr/\A\z/, $statement);
    is(get_file_number($relation) != $file_number ? 1 : 0, $should_rewrite,
        "$statement: $relation is rewritten only if expected");
    return is_deeply([ map { $node->get_digest($_) } @tables ], [ ($node->get_digest('expected')) x @tables ],
        'no row changes');
}

subtest 'tables' => sub {
    for my $table (qw(by_column by_row)) {
        check_repack("REPACK $table", $table, 1);
        check_repack("REPACK $table USING INDEX ${table}_pkey", $table, 1);
        is($node->run_sql("SELECT array_agg(k ORDER BY ctid) = array_agg(k ORDER BY k) FROM $table"), 't',
            'the rows are in order');
        check_repack("REPACK (ANALYZE) $table (k) USING INDEX", $table, 1);
        is($node->run_sql("SELECT correlation FROM pg_stats WHERE tablename = '$table'"), 1, 'the column is analyzed');
        check_repack("REPACK (CONCURRENTLY) $table", $table, 0, qr/only supported for the "heap" access method/);
    }
    check_repack('REPACK partitioned', 'even', 1);
    check_repack('REPACK partitioned USING INDEX partitioned_pkey', 'even', 1);
    check_repack('REPACK USING INDEX', 'by_column', 1);
    is($node->run_sql(q{SELECT objects > 0, local_bytes FROM yezzey.tables WHERE relname = 'by_column'}),
        't|0', 'an offloaded table stays in the store');
};

subtest 'catalogs' => sub {
    check_repack("REPACK yezzey.$_", "yezzey.$_", 1) for qw(delta row_mark stripe chunk);
    check_repack('REPACK (ANALYZE) yezzey.delta', 'yezzey.delta', 1);
    check_repack('REPACK yezzey.delta USING INDEX delta_by_row', 'yezzey.delta', 0);
    check_repack('REPACK (CONCURRENTLY) yezzey.delta', 'yezzey.delta', 0, qr/cannot execute REPACK \(CONCURRENTLY\)/);
    check_repack('REPACK', 'yezzey.row_mark', 1);
};

subtest 'an older snapshot' => sub {
    my $reader = $node->background_psql('postgres');
    my $digest = $node->get_digest('expected');

    $reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    change_tables();
    $node->run_sql("REPACK $_") for @tables, qw(yezzey.delta yezzey.row_mark);
    is($reader->query_safe("SELECT count(*), sum(hashtextextended(t::text, 0)) FROM $_ AS t"), $digest,
        "an older snapshot sees its rows of $_")
      for @tables;
    $reader->quit;
};

# Its logical decoding passes through the filter that hides the catalogs.
subtest 'CONCURRENTLY on a heap table' => sub {
    my ($lock_holder, $session) = map { $node->background_psql('postgres') } 1 .. 2;
    my $file_number = get_file_number('expected');

    # The index expression blocks the rebuild, after the rows are copied.
    $node->run_sql(q{
        CREATE FUNCTION wait_for_advisory_lock(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF current_setting('application_name') = 'repack' THEN
                PERFORM pg_advisory_xact_lock_shared(1);
            END IF;
            RETURN k;
        END $$;
        CREATE INDEX ON expected (wait_for_advisory_lock(k))});
    $lock_holder->query_safe('SELECT pg_advisory_lock(1)');
    $session->query_until(qr/started/,
        "SET application_name = repack;\n\\echo started\nREPACK (CONCURRENTLY) expected;\n");
    $node->poll_query_until('postgres',
        q{SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted})
      or die 'REPACK did not reach the index build';
    change_tables();
    $node->run_sql("INSERT INTO $_ VALUES (-1, 'new') ON CONFLICT DO NOTHING") for 'expected', @tables;
    $node->run_sql(q{SELECT yezzey_compact('by_column')});
    $lock_holder->quit;
    $session->query_safe('SELECT 1');
    $session->quit;
    isnt(get_file_number('expected'), $file_number, 'REPACK (CONCURRENTLY) rewrites the table');
    $node->check_same_rows('expected', 'by_column', 'REPACK (CONCURRENTLY) applies the concurrent changes');
};

done_testing;
