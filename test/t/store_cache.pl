# The disk cache saves requests, and its failures cause only additional reads from the store.
use strict;
use warnings;

use File::Path 'remove_tree';
use List::Util 'sum0';
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Io;

my $node              = create_node('main', init => [ allows_streaming => 1 ], conf => 'yezzey.memory_cache_size = 0');
my $cache_directory   = $node->data_dir . '/pgsql_tmp.yezzey/pgsql_tmp/cache';
my $expected_checksum = create_random_table($node, 'hot', 2);

sub list_cache_files { return glob "$cache_directory/*" }
sub count_trash_files { return scalar(my @files = glob "$cache_directory/.trash/*") }
sub get_disk_bytes { return 512 * sum0 map { (stat)[12] } list_cache_files() }

# Tests the rows of table "hot", and returns how many ranges were read from the store.
sub count_scan_reads
{
    my ($name) = @_;
    return measure_io_delta($node, 'reads',
        sub { is($node->run_sql(make_checksum_query('hot')), $expected_checksum, "$name: the checksum is correct") });
}

# Writes $bytes at $offset into every cache file.
sub overwrite_cache_files
{
    my ($offset, $bytes) = @_;

    for my $path (list_cache_files()) {
        open my $file, '+<:raw', $path or die $!;
        seek $file, $offset, 0;
        print $file $bytes;
    }
    return;
}

is(count_scan_reads('after an upload'), 0, 'uploads are written through to the cache');
cmp_ok(get_io_stat($node, 'cache_hits'), '>', 0, 'cache hits are counted');
$node->restart;
is(count_scan_reads('after a restart'), 0, 'the cache survives a restart');
is(get_io_stat($node, 'cache_bytes'), get_disk_bytes(), 'cache_bytes equals the disk usage after a restart');

$node->backup('plain');
ok(!-e $node->backup_dir . '/plain/pgsql_tmp.yezzey', 'a base backup excludes the cache');
$node->run_sql('SELECT yezzey_clear_backup_horizon()');

$node->run_sql('SELECT yezzey_drop_cache()');
is(get_disk_bytes(), 0, 'yezzey_drop_cache empties the cache');
wait_until('the space is freed', sub { !count_trash_files() });
append_to_file("$cache_directory/.trash/leftover", 'data');
$node->restart;
wait_until('leftover files in the trash are removed', sub { !count_trash_files() });
ok(count_scan_reads('with an empty cache'), 'a cold scan reads the store');
is(count_scan_reads('in a second scan'), 0, 'a second scan reads the cache');
$node->run_sql("SELECT yezzey_drop_cache(); SELECT yezzey_prewarm('hot')");
is(count_scan_reads('after yezzey_prewarm'), 0, 'yezzey_prewarm fills the cache');

for my $case (
    [ 'corrupted data',      sub { overwrite_cache_files(500_000, 'XXXXXX') } ],
    [ 'a corrupted header',  sub { overwrite_cache_files(8, "\xff" x 64) } ],
    [ 'a truncated file',    sub { truncate $_, 600_000 for list_cache_files() } ],
    [ 'a deleted file',      sub { unlink list_cache_files() } ],
    [ 'a deleted directory', sub { remove_tree($cache_directory) } ])
{
    $case->[1]->();
    ok(count_scan_reads($case->[0]), "$case->[0] causes a read from the store");
    is(count_scan_reads('after the repair'), 0, "the cache recovers from $case->[0]");
}

$node->run_sql('SELECT yezzey_drop_cache()');
chmod 0500, $cache_directory;
ok(count_scan_reads('with a read-only cache'), 'a read-only cache falls back to the store');
my $expected = create_random_table($node, 'unwritten', 1);
is($node->run_sql(make_checksum_query('unwritten')), $expected, 'uploads work with a read-only cache');
cmp_ok(get_io_stat($node, 'cache_errors'), '>', 0, 'cache write failures are counted');
chmod 0700, $cache_directory;

# A file size limit makes the proxy's writes fail partway, as a full disk does.
my $proxy_pid = get_io_stat($node, 'proxy_pid');
system_or_bail('prlimit', "--pid=$proxy_pid", '--fsize=700000:');
ok(count_scan_reads('with a full disk'), 'a full disk falls back to the store') for 1 .. 2;
system_or_bail('prlimit', "--pid=$proxy_pid", '--fsize=unlimited:');
is(get_io_stat($node, 'proxy_pid'), $proxy_pid, 'the proxy survives a full disk');

$node->run_sql(q{CREATE TABLE words USING ao_column WITH (offload_policy = remote_always, compresstype = none)
                 AS SELECT 'plaintext marker ' || n AS word FROM generate_series(1, 10000) AS n});
is(scalar(grep { slurp_file($_) =~ /plaintext marker/ } list_cache_files()), 0, 'the cache holds no plaintext');

my $initial_file_count = () = list_cache_files();
$node->alter_system('yezzey.gc_retention' => 0);
$node->run_sql('DROP TABLE words');
wait_until('the object is collected',
    sub { $node->run_sql('SELECT FROM yezzey_vacuum_garbage(true)'); (() = list_cache_files()) < $initial_file_count });
is(get_io_stat($node, 'cache_bytes'), get_disk_bytes(), 'a collected object is removed from the cache');

my $during_scan = $node->run_sql(q{SET yezzey.delta_threshold = 0;
    CREATE TABLE small_objects (n int) USING ao_column WITH (offload_policy = remote_always, autovacuum_enabled = off);
    BEGIN;} . 'INSERT INTO small_objects VALUES (1), (2);' x 300 . q{
    SELECT yezzey_drop_cache();
    DECLARE c CURSOR FOR SELECT sum(n) FROM small_objects; FETCH c;
    SELECT cache_bytes > 0 FROM yezzey.stat_io; ROLLBACK});
like($during_scan, qr/^900\nt\z/m, 'small objects are cached during the scan, not only at its end');

$node->run_sql('CREATE TABLE large (n int, c1 int8, c2 int8, c3 int8, c4 int8, c5 int8, c6 int8, c7 int8, c8 int8)
                USING ao_column WITH (offload_policy = remote_always, autovacuum_enabled = off);'
      . ('INSERT INTO large ' . make_random_rows_query(1) . ';') x 12);
$node->alter_system('yezzey.cache_size' => '5MB');
ok($node->poll_query_until('postgres', 'SELECT cache_bytes <= 5 * 2^20 FROM yezzey.stat_io'),
    'lowering yezzey.cache_size evicts files');
$node->run_sql('SELECT yezzey_drop_cache()');
count_scan_reads('while filling the cache');
count_scan_reads('after filling the cache');
cmp_ok(measure_io_delta($node, 'cache_evictions', sub { $node->run_sql(make_checksum_query('large')) }), '>', 5,
    'a large scan causes evictions');
cmp_ok(get_disk_bytes(), '<=', 5 * 2**20, 'disk usage stays within yezzey.cache_size');
is(count_scan_reads('after the large scan'), 0, 'frequently used objects survive the large scan');

$node->alter_system('yezzey.cache_size' => 0);
ok(count_scan_reads('with the cache off'), 'every scan reads the store if the cache is disabled') for 1 .. 2;
is(get_disk_bytes(), 0, 'a disabled cache uses no disk space');

$node->alter_system('yezzey.cache_size' => '1GB', 'yezzey.memory_cache_size' => '16MB');
$node->restart;
count_scan_reads('filling the disk');
count_scan_reads('filling the memory');
overwrite_cache_files(500_000, 'XXXXXX');
is(count_scan_reads('from memory'), 0, 'a scan from the memory cache does not need the disk cache');
$node->run_sql('SELECT yezzey_drop_cache()');
ok(count_scan_reads('after yezzey_drop_cache'), 'yezzey_drop_cache empties the memory cache too');

# The tables exceed the memory cache, which is also dropped repeatedly, so slots are reused during reads.
my @tables          = qw(hot large unwritten);
my $scans           = join ';', map { make_checksum_query($_) } @tables;
my $expected_output = $node->run_sql($scans);
my @readers         = map { start_sql($node, "$scans; $scans; DO 'BEGIN PERFORM yezzey_drop_cache(); END';" x 5) } 1 .. 3;
is($_->(), join("\n", ($expected_output) x 10), 'concurrent readers get correct results') for @readers;

count_scan_reads('filling the memory again') for 1 .. 2;
$node->alter_system('yezzey.cache_size' => 0);
ok(count_scan_reads('with the cache off'), 'yezzey.cache_size = 0 disables the memory cache too');

$node->stop;
my ($output) = run_command([ 'sh', '-c', 'echo "$1" | postgres --single -D "$0" postgres', $node->data_dir, make_checksum_query('hot') ]);
like($output, qr/"\Q@{[ $expected_checksum =~ s{.*\|}{}r ]}\E"/, 'a single-user server reads the store too');
done_testing;
