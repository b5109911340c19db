# pg_checksums on a cluster whose tables were written without checksums, and then with them.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Workload;

my $minio        = Yezzey::Minio->start;
my $node         = create_workload_node('main', store => $minio);
my @pg_checksums = ('pg_checksums', '--no-sync', '--pgdata=' . $node->data_dir);

sub run_writers
{
    my $writers = Yezzey::Workload->start_writers($node);

    $writers->wait_for_commits(30);
    $node->run_sql("SELECT yezzey_compact('$_'); VACUUM $_") for @WORKLOAD_TABLES;
    return $writers;
}

# From version 18 on, initdb enables checksums.
if ($node->run_sql('SHOW data_checksums') eq 'on') {
    $node->stop;
    check_tool_succeeds($node, @pg_checksums, '--disable');
    $node->start;
}
run_writers()->stop;
$node->stop;
check_tool_succeeds($node, @pg_checksums, '--enable');
$node->start;
is($node->run_sql('SHOW data_checksums'), 'on', 'checksums are enabled');
check_tables($node, 'after enabling checksums');

my $writers = run_writers();
$writers->check_tool('pg_basebackup', '--checkpoint=fast', '--no-sync', '--pgdata=' . $node->backup_dir . '/verified');
check_tool_succeeds($node, 'pg_verifybackup', $node->backup_dir . '/verified');
$writers->stop;

# Pages that recovery writes get checksums too.
$node->stop('immediate');
$node->start;
check_collection($node, $minio);
is($node->run_sql('SELECT sum(checksum_failures) FROM pg_stat_database'), 0, 'the server found no checksum failure');

my $file = $node->run_sql("SELECT pg_relation_filepath('local_column')");
my $block_size = $node->run_sql('SHOW block_size');
$node->stop;
like(check_tool_succeeds($node, @pg_checksums, '--check'), qr/Bad checksums: +0$/m, 'all checksums are valid');

$node->corrupt_page_checksum($file, $block_size);
my ($succeeded, undef, $errors) = run_tool($node, @pg_checksums, '--check');
ok(!$succeeded, 'pg_checksums fails on a corrupted page of a local table');
like($errors, qr/checksum verification failed in file ".*\Q$file\E", block 1:/,
    'pg_checksums names the corrupted file and block');

done_testing;
