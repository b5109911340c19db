# Collection of many objects: in batches, in bounded memory, and across a crash.
use strict;
use warnings;
use File::Basename 'dirname';
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $garbage_count = $ENV{YEZZEY_GARBAGE_OBJECTS} // 20_000;
my $node = create_node('main', conf => "$NO_MAINTENANCE_CONF work_mem = 256kB\nrestart_after_crash = on");

$node->run_sql(make_offloaded_table_sql('t'));
my ($live_path) = get_object_keys($node, 't');
my $directory = dirname($live_path);

sub count_object_files { return scalar(my @files = glob "$directory/*") }

# Orphans of the transaction that wrote the table: names that differ in the nonce.
for my $nonce (1 .. $garbage_count) {
    open my $file, '>', $live_path =~ s/\w{16}(?=\.yz1$)/sprintf '%016x', $nonce/er or die $!;
    close $file;
}

$node->get_sql_error("SET yezzey.debug_fault = 'collect-deleted:crash'; SELECT yezzey_vacuum_garbage(true)");
$node->wait_for_log(qr/reinitializing.*ready to accept/s);
is(count_object_files(), 1 + $garbage_count - 1000, 'a crash ends the run after one batch');

my $peak_memory_query = q{SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)')};
my ($peak_before_kb, $deleted_count, $peak_after_kb) = split /\n/, $node->run_sql(
    "SELECT FROM yezzey.pins; $peak_memory_query; SELECT count(*) FROM yezzey_vacuum_garbage(true) WHERE deleted; $peak_memory_query");
is($deleted_count, $garbage_count - 1000, 'the next run deletes the rest');
cmp_ok($peak_after_kb - $peak_before_kb, '<', 6 * 1024, 'peak memory grows by less than 6 MB');
note "peak memory grew by ${\($peak_after_kb - $peak_before_kb)} kB for $garbage_count objects";
is(count_object_files(), 1, 'only the live object is left');
$node->check_same_rows('t', make_rows_query(1, 5000), 'the live object is intact');

done_testing;
