# Barman backs up during concurrent writes, with pg_basebackup and with rsync, and recovers to a later point.
use strict;
use warnings;

use File::Path 'make_path';
use File::Spec;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::DocExamples;
use Yezzey::Workload;

plan skip_all => 'Barman is not installed' unless grep { -x "$_/barman" } File::Spec->path;

my $minio       = Yezzey::Minio->start;
my $barman_home = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir());
my $incoming    = "$barman_home/main/incoming";

make_path($incoming);
my $node = create_workload_node('main', store => $minio, conf => qq{
    archive_mode = on
    archive_command = 'cp %p $barman_home/%f && mv $barman_home/%f $incoming/%f'});
my $user = getpwuid $>;

# Barman reads ~/.barman.conf before the system's configuration.
local $ENV{HOME} = $barman_home;

sub configure_barman
{
    my ($backup_method) = @_;

    unlink "$barman_home/.barman.conf";
    return append_to_file("$barman_home/.barman.conf", <<"END");
[barman]
barman_user = $user
barman_home = $barman_home
log_file = $barman_home/barman.log

[main]
description = main
conninfo = @{[ $node->connstr('postgres') ]}
backup_method = $backup_method
backup_options = concurrent_backup
immediate_checkpoint = true
archiver = on
END
}

sub archive_wal
{
    my $wal_file = $node->run_sql('SELECT pg_walfile_name(pg_switch_wal())');

    $node->poll_query_until('postgres', "SELECT left(last_archived_wal, 24) >= '$wal_file' FROM pg_stat_archiver")
      or die "$wal_file was not archived";
    return check_tool_succeeds($node, qw(barman archive-wal main));
}

for my $backup_method (qw(postgres local-rsync)) {
    configure_barman($backup_method);
    my $writers = Yezzey::Workload->start_writers($node);
    archive_wal();
    $writers->check_tool(qw(barman backup main));
    $writers->stop;

    my $target_name     = $backup_method =~ tr/-/_/r;
    my $expected_digest = $node->get_digest('expected');
    $node->run_sql("SELECT pg_create_restore_point('$target_name')");

    # Only the backup horizon keeps the objects that these rewrites release.
    $node->run_sql(join '', map { "DELETE FROM $_ WHERE id % 50 = 7; VACUUM FULL $_;" } 'expected', @WORKLOAD_TABLES);
    archive_wal();
    $node->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)');

    check_tool_succeeds($node, qw(barman recover main latest --target-action=promote), "--target-name=$target_name",
        File::Spec->rel2abs($node->backup_dir) . "/$target_name");
    my $restored = create_node_from_backup($target_name, $node, backup => $target_name, init => [], start => 0,
        conf => 'archive_mode = off');
    $restored->start;
    $restored->poll_query_until('postgres', 'SELECT NOT pg_is_in_recovery()') or die 'recovery did not end';
    is($restored->get_digest('remote_column'), $expected_digest, "$backup_method: recovery stops at the restore point");
    Yezzey::Workload->start_writers($restored)->stop;
    check_tables($restored, "$backup_method: the restored server");
    $restored->stop;
}

# The manual's script moves the horizon to the oldest backup that is left.
check_tool_succeeds($node, qw(barman delete main oldest));
my ($begin_lsn) = map { slurp_file($_) =~ /^begin_xlog=(\S+)/m } glob "$barman_home/main/base/*/backup.info";
my ($horizon_script) = get_code_blocks('sh', 'docs/tools.md', 'Barman');
my ($succeeded, undef, $errors) = run_tool($node, 'sh', '-ec', $horizon_script);
ok($succeeded, "the manual's script runs") or diag $errors;
is($node->run_sql("SELECT yezzey_backup_horizon() = '$begin_lsn'"), 't', "the manual's script sets the horizon");

check_collection($node, $minio);

done_testing;
