# reindexdb, vacuumdb, clusterdb and pg_amcheck during concurrent writes.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Workload;

my $minio         = Yezzey::Minio->start;
my $node          = create_workload_node('main', store => $minio, conf => 'min_parallel_index_scan_size = 0');
my @table_options = map { "--table=$_" } @WORKLOAD_TABLES;
my @index_options = map { "--index=${_}_pkey" } @WORKLOAD_TABLES;
my @indexes       = map { ("${_}_pkey", "${_}_note_idx") } @WORKLOAD_TABLES;

$node->run_sql('CREATE EXTENSION amcheck;' . join '',
    map { "ALTER TABLE $_ CLUSTER ON ${_}_note_idx;" } @WORKLOAD_TABLES);
my $writers = Yezzey::Workload->start_writers($node);

# Runs @command, and tests that it gave each of @$relations a new file.
sub check_tool_rewrites
{
    my ($relations, @command) = @_;
    my $query = join ';', map { "SELECT pg_relation_filenode('$_')" } @$relations;
    my %is_old_file = map { $_ => 1 } split /\n/, $node->run_sql($query);

    $writers->check_tool(@command);
    return is(scalar(grep { $is_old_file{$_} } split /\n/, $node->run_sql($query)), 0,
        "$command[0] replaced the files");
}

for my $mode ([], ['--concurrently']) {
    check_tool_rewrites(\@indexes, 'reindexdb', @$mode, @$_)
      for [], ['--jobs=2'], ['--all'], [ '--schema=public', '--schema=yezzey' ], [ '--jobs=2', @table_options ];
    $writers->check_tool('reindexdb', @$mode, @index_options, '--index=yezzey.delta_by_row');
}
$writers->check_tool('reindexdb', '--system');
is($node->run_sql('SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid'), '', 'no invalid index is left');

$writers->check_tool('vacuumdb', @$_)
  for ['--all'], [qw(--jobs=2 --analyze)], [qw(--parallel=2 --force-index-cleanup)],
  [qw(--freeze --disable-page-skipping)], [qw(--skip-locked --no-index-cleanup --no-truncate)], ['--analyze-in-stages'];
check_tool_rewrites(\@WORKLOAD_TABLES, 'vacuumdb', '--full', @$_) for [], [ '--jobs=2', @table_options ];

check_tool_rewrites(\@WORKLOAD_TABLES, 'clusterdb', @$_) for [], ['--all'], \@table_options;

is($writers->check_tool('pg_amcheck', @$_), '', 'pg_amcheck finds no corruption')
  for [], [qw(--jobs=2 --heapallindexed --schema=public --schema=yezzey)],
  [qw(--parent-check --rootdescend --heapallindexed --schema=public --schema=yezzey)];
my (undef, undef, $progress) = run_tool($node, qw(pg_amcheck --verbose --heapallindexed), map { "--index=$_" } @indexes);
is(scalar(() = $progress =~ /checking btree index/g), scalar @indexes, 'pg_amcheck checks the indexes of each table');

$writers->stop;
check_collection($node, $minio);

done_testing;
