# A chain of incremental backups, taken during concurrent writes, restores with pg_combinebackup.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Workload;

my ($major_version) = (run_command([ 'pg_config', '--version' ]))[0] =~ /(\d+)/;
plan skip_all => 'incremental backup needs PostgreSQL 17 or later' if $major_version < 17;

my $minio            = Yezzey::Minio->start;
my $node             = create_workload_node('main', store => $minio, conf => 'summarize_wal = on');
my $backup_directory = $node->backup_dir;

# Incremental files hold the changed pages only, so these tables need many pages that do not change.
$node->run_sql(join '', map { "INSERT INTO $_ SELECT -n, repeat(md5(n::text), 2), 0 FROM generate_series(1, 20000) AS n;" }
      'expected', @WORKLOAD_TABLES);
my $writers = Yezzey::Workload->start_writers($node);

# Each step precedes a backup. Between them they reuse pages, truncate files and replace files.
my @steps = (
    '',
    '',
    join('', map { "SELECT yezzey_compact('$_'); VACUUM $_;" } @WORKLOAD_TABLES),
    "SELECT yezzey_offload_relation('local_row'); SELECT yezzey_load_relation('remote_column'); VACUUM FULL remote_row");
for my $index (keys @steps) {
    $node->run_sql($steps[$index]);
    $writers->wait_for_commits(15);
    check_tool_succeeds($node, qw(pg_basebackup --checkpoint=fast --no-sync), "--pgdata=$backup_directory/$index",
        $index ? "--incremental=$backup_directory/@{[ $index - 1 ]}/backup_manifest" : ());
}
my $incremental_file = $node->run_sql("SELECT pg_relation_filepath('local_column')") =~ s{(\d+)$}{INCREMENTAL.$1}r;
ok(-f "$backup_directory/1/$incremental_file", 'the file of a local table is backed up incrementally');

# Only the backup horizon keeps the objects that these rewrites release.
$node->run_sql("VACUUM FULL $_") for @WORKLOAD_TABLES;
$writers->stop;
$node->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)');

for my $last_index (1 .. $#steps) {
    my $name = "combined_$last_index";

    check_tool_succeeds($node, qw(pg_combinebackup --no-sync), "--output=$backup_directory/$name",
        map { "$backup_directory/$_" } 0 .. $last_index);
    check_tool_succeeds($node, 'pg_verifybackup', "$backup_directory/$name");
    my $restored = create_node_from_backup($name, $node, backup => $name, init => []);
    check_tables($restored, $name);
    Yezzey::Workload->start_writers($restored)->stop;
    check_tables($restored, "$name, after writes");
    $restored->stop;
}
check_collection($node, $minio);

done_testing;
