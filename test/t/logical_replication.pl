# Append-optimized tables as subscribers, and publications in a database that has the extension.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;

my $source = create_node('source', init => [ allows_streaming => 'logical' ],
    conf => "logical_decoding_work_mem = 64kB");
my $target = create_node('target', conf => 'wal_retrieve_retry_interval = 50ms');
my @tables = qw(by_key by_all partitioned);

my $definitions = q{
    CREATE TABLE by_key (k int PRIMARY KEY, v text) USING ao_column WITH (offload_policy = remote_always);
    CREATE TABLE by_all (k int, v text) USING ao_row;
    ALTER TABLE by_all REPLICA IDENTITY FULL;
    CREATE TABLE partitioned (k int PRIMARY KEY, v text)};
$source->run_sql($definitions =~ s/ USING [^;]*//gr);
$target->run_sql("$definitions PARTITION BY HASH (k) WITH (appendonly = true, orientation = column);
                  CREATE TABLE even PARTITION OF partitioned FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                  CREATE TABLE odd PARTITION OF partitioned FOR VALUES WITH (MODULUS 2, REMAINDER 1)");

# Runs $sql on the publisher for each table, with its name in place of T.
sub run_on_each_table
{
    my ($sql) = @_;
    return $source->run_sql(join ';', map { $sql =~ s/\bT\b/$_/gr } @tables);
}

# Waits for the subscriber to catch up, and tests that its tables equal the publisher's.
sub check_replicated
{
    my ($name) = @_;

    $source->wait_for_catchup('test_subscription');
    is($target->get_digest($_), $source->get_digest($_), "$_: $name") for @tables;
    return;
}

run_on_each_table('INSERT INTO T SELECT g, md5(g::text) FROM generate_series(1, 5000) g');
$source->run_sql('CREATE PUBLICATION everything FOR ALL TABLES');
$target->run_sql("CREATE SUBSCRIPTION test_subscription CONNECTION '${\ $source->connstr} dbname=postgres' PUBLICATION everything WITH (streaming = on)");
$target->poll_query_until('postgres',
    q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel}) or die 'no initial copy';
check_replicated('the initial copy is replicated');
is($target->run_sql(q{SELECT objects, local_bytes FROM yezzey.tables WHERE relname = 'by_key'}), '1|0',
    'the initial copy is written directly to the store');

run_on_each_table(q{
    BEGIN;
    INSERT INTO T VALUES (-1, 'new'), (-2, NULL), (-3, (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 500) g));
    UPDATE T SET v = 'changed' WHERE k IN (-2, 7);
    UPDATE T SET k = k + 10001 WHERE k IN (-3, 8);
    DELETE FROM T WHERE k IN (-1, 9);
    COMMIT});
check_replicated('inserts, updates and deletes are replicated');

$target->run_sql(join '', map { "SELECT yezzey_offload_relation('$_');" } @tables);
run_on_each_table(q{
    BEGIN;
    INSERT INTO T SELECT g, 'kept' FROM generate_series(20001, 22000) g;
    SAVEPOINT s;
    INSERT INTO T SELECT g, 'undone' FROM generate_series(30001, 32000) g;
    ROLLBACK TO s;
    UPDATE T SET v = 'again' WHERE k % 500 = 7;
    COMMIT});
check_replicated('a streamed transaction is replicated after an offload');

# One long transaction must not increase the apply worker's memory.
my $worker_pid = $target->run_sql(q{SELECT pid FROM pg_stat_subscription WHERE relid IS NULL});
sub get_worker_memory_kb { return (slurp_file("/proc/$worker_pid/status") =~ /^RssAnon:\s*(\d+)/m)[0] }
my $initial_kb = get_worker_memory_kb();
my $peak_kb    = $initial_kb;
$source->run_sql(q{INSERT INTO by_key SELECT g, 'x' FROM generate_series(100001, 115000) g;
                   UPDATE by_key SET v = 'y' WHERE k > 100000});
my $end_lsn = $source->lsn('insert');
wait_until('the updates are applied', sub {
    my $current_kb = get_worker_memory_kb();
    $peak_kb = $current_kb if $current_kb > $peak_kb;
    $source->run_sql("SELECT replay_lsn >= '$end_lsn' FROM pg_stat_replication") eq 't';
});
cmp_ok($peak_kb - $initial_kb, '<', 8192, "the apply worker's memory grows by less than 8 MB");

run_on_each_table(q{TRUNCATE T; INSERT INTO T VALUES (1, 'only')});
check_replicated('TRUNCATE is replicated');

is($source->run_sql(q{SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables}),
    'by_all by_key partitioned', 'FOR ALL TABLES leaves out the catalogs');
like($source->get_sql_error('CREATE TABLE ao_relation (k int) USING ao_row'),
    qr/0A000: .*cannot be part of publication "everything"/,
    'an append-optimized table cannot be created under FOR ALL TABLES');
$source->run_sql(q{CREATE MATERIALIZED VIEW ao_relation USING ao_column WITH (offload_policy = remote_always) AS
                   SELECT generate_series(1, 5000) AS k;
                   REFRESH MATERIALIZED VIEW ao_relation;
                   INSERT INTO by_key VALUES (2, 'later')});
check_replicated('changes that follow catalog writes are replicated');
is($target->run_sql('SELECT count(*) FROM yezzey.storage WHERE storage IN (' . $source->run_sql('SELECT storage FROM yezzey.storage') . ')'),
    0, 'catalog rows are not replicated');
unlike(slurp_file($target->logfile), qr/(ERROR|WARNING): /, 'the subscriber logs no error or warning');

done_testing;
