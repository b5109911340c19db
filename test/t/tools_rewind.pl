# pg_rewind turns a former primary, which wrote past the failover, into a standby of the new one.
use strict;
use warnings;

use File::Copy 'copy';
use Test::More;
use Yezzey;
use Yezzey::Workload;

my $minio   = Yezzey::Minio->start;
my $primary = create_workload_node('first', store => $minio, conf => 'wal_keep_size = 256MB');
my $standby = create_node_from_backup('second', $primary);

# Promotes $source, lets both servers write, and rewinds $target to follow $source.
sub check_rewind
{
    my ($target, $source, $source_option) = @_;
    my $is_source_online = $source_option =~ /^--source-server/;

    my $target_writers = Yezzey::Workload->start_writers($target);
    $target_writers->wait_for_commits(10);
    $target->wait_for_catchup($source, 'replay', $target->lsn('flush'));
    $source->promote;
    my $source_writers = Yezzey::Workload->start_writers($source);
    for my $writers ($target_writers, $source_writers) {
        $writers->wait_for_commits(10);
    }
    $target->run_sql("SELECT yezzey_compact('$_')") for @WORKLOAD_TABLES;
    $target->run_sql('CREATE TABLE diverged USING ao_column WITH (offload_policy = remote_always) AS TABLE expected');
    $target_writers->stop;
    $target->stop;

    $source->run_sql('SELECT yezzey_claim_storage(); CHECKPOINT');
    $source->run_sql("SELECT yezzey_compact('$_')") for @WORKLOAD_TABLES;
    unless ($is_source_online) {
        $source_writers->stop;
        $source->stop;
    }

    # pg_rewind copies the source's postgresql.conf, which has the source's port.
    my $saved_conf = $target->basedir . '/postgresql.conf';
    copy($target->data_dir . '/postgresql.conf', $saved_conf) or die "$saved_conf: $!";
    check_tool_succeeds($target, 'pg_rewind', '--no-sync', '--target-pgdata=' . $target->data_dir, $source_option);
    copy($saved_conf, $target->data_dir . '/postgresql.conf') or die "$saved_conf: $!";

    unless ($is_source_online) {
        $source->start;
        $source_writers = Yezzey::Workload->start_writers($source);
    }
    $target->enable_streaming($source);
    $target->start;
    $source_writers->wait_for_commits(10);
    $source_writers->stop;
    $source->wait_for_catchup($target);

    is($target->run_sql("SELECT to_regclass('diverged')"), '', 'the diverged changes are undone');
    check_tables($target, 'the rewound server');
    is($target->get_digest('remote_column'), $source->get_digest('expected'),
        'the rewound server has the rows of the new primary');
    is($source->run_sql('SELECT is_this_server FROM yezzey.storage_owner'), 't', 'the new primary owns the prefix');

    check_collection($source, $minio);
    $source->wait_for_catchup($target);
    $target->run_sql('SELECT yezzey_drop_cache()');
    check_tables($target, 'the rewound server, after collection');
    return;
}

check_rewind($primary, $standby, '--source-server=' . $standby->connstr('postgres'));
check_rewind($standby, $primary, '--source-pgdata=' . $primary->data_dir);

done_testing;
