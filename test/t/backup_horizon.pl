# With default settings, a base backup keeps its objects until an operator says that it has expired.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $minio = Yezzey::Minio->start;
my $node  = create_node('main', store => $minio, init => [ allows_streaming => 1 ], conf => $NO_MAINTENANCE_CONF);
my $rows  = make_rows_query(1, 5000);

sub get_horizon
{
    my ($server) = @_;
    return $server->run_sql('SELECT yezzey_backup_horizon()');
}

sub get_start_lsn
{
    my ($server, $backup) = @_;
    return (slurp_file($server->backup_dir . "/$backup/backup_label") =~ /START WAL LOCATION: (\S+)/)[0];
}

sub expire_backups
{
    $node->run_sql('SELECT yezzey_clear_backup_horizon(); SELECT yezzey_release_pin(server) FROM yezzey.pins');
    return collect_garbage($node);
}

$node->run_sql(make_offloaded_table_sql('dropped') . 'DROP TABLE dropped');
is(collect_garbage($node), '1|0', 'a server that was never backed up deletes garbage');
is($node->run_sql('TABLE yezzey.health'), '', 'a server that was never backed up has no health condition');

subtest 'pg_basebackup' => sub {
    $node->run_sql(make_offloaded_table_sql('t') . "INSERT INTO t $rows;" . make_offloaded_table_sql('early') . 'DROP TABLE early');
    $node->backup('first');
    is(get_horizon($node), get_start_lsn($node, 'first'), 'a base backup sets the horizon to its start LSN');
    like(slurp_file($node->logfile), qr/base backup has set.*\n.*\n.*yezzey_set_backup_horizon/,
        'the log names the function that advances the horizon');
    like($node->run_sql('SELECT condition, detail FROM yezzey.health'), qr/^stuck_horizon\|.*base backup/,
        'yezzey.health reports the stuck horizon');

    $node->run_sql("SELECT yezzey_compact('t')") for 1 .. 2;
    is(collect_garbage($node), '1|2', 'only objects that expired before the backup are deleted');
    check_retention_reason($node, 'base backup.*yezzey_set_backup_horizon',
        'the retention reason names the function that advances the horizon');
    like($node->run_sql('SELECT detail FROM yezzey.health'), qr/^2 unreferenced objects \(\d+ bytes\)/,
        'yezzey.health counts the retained objects');

    $node->backup('second');
    $node->stop('immediate');
    $node->start;
    is(get_horizon($node), get_start_lsn($node, 'first'), 'a later backup and a crash do not change the horizon');
    is(collect_garbage($node), '0|2', 'the objects are still retained after the crash');

    my $restored = create_node_from_backup('restored', $node, backup => 'first', init => []);
    $restored->check_same_rows('t', "($rows UNION ALL $rows)", 'the restored backup has its rows');
    collect_garbage($restored);
    $restored->stop;

    $node->run_sql("SELECT yezzey_release_pin(server) FROM yezzey.pins;
                    SELECT yezzey_set_backup_horizon('${\ get_start_lsn($node, 'second')}')");
    is($node->run_sql('TABLE yezzey.health'), '', 'setting the horizon clears the health condition');
    $node->run_sql('DROP TABLE t');
    is(collect_garbage($node), '2|1', 'advancing the horizon releases the objects that only the first backup needs');
    is(expire_backups(), '1|0', 'clearing the horizon releases the remaining object');
};

subtest 'pg_backup_start' => sub {
    $node->run_sql(make_offloaded_table_sql('t'));
    my $start_lsn = $node->run_sql(q{BEGIN; SELECT pg_backup_start('b', true); SELECT FROM pg_backup_stop(false); ROLLBACK});

    is($node->run_sql("SELECT yezzey_backup_horizon() <= '$start_lsn'"), 't',
        'pg_backup_start sets the horizon, even in a transaction that rolls back');
    $node->run_sql('DROP TABLE t');
    check_retention_reason($node, 'horizon', 'the horizon retains the objects of a dropped table');
    expire_backups();

    my $session = $node->background_psql('postgres');
    $start_lsn = $session->query_safe(q{SELECT pg_backup_start('b', true)});
    $node->run_sql('SELECT yezzey_clear_backup_horizon()');
    $session->query_safe('SET client_min_messages = warning; SELECT lsn FROM pg_backup_stop(false)');
    $session->quit;
    is($node->run_sql("SELECT yezzey_backup_horizon() <= '$start_lsn'"), 't',
        'clearing the horizon during a backup does not outlast pg_backup_stop');
    expire_backups();

    like($node->get_sql_error(q{CREATE ROLE plain; SET ROLE plain; SELECT pg_backup_start('b')}), qr/42501/,
        'an unprivileged role cannot start a backup');
    $node->psql('postgres', 'IDENTIFY_SYSTEM', replication => 'on', on_error_die => 1);
    {
        local $ENV{PGOPTIONS} = '-c yezzey.reported_backup_lsn=0/1';
        isnt($node->psql('postgres', 'SELECT 1'), 0, 'an ordinary session cannot report a backup LSN');
    }
    is(get_horizon($node), '', 'rejected calls and a plain replication connection set no horizon');
};

subtest 'backups of standbys with read-only credentials' => sub {
    my $standby  = create_node_from_backup('standby', $node, env => { $minio->create_read_only_credentials });
    my $cascaded = create_node_from_backup('cascaded', $standby);

    $node->run_sql(make_offloaded_table_sql('t'));
    $node->wait_for_catchup($standby);
    $standby->wait_for_catchup($cascaded, 'replay', $node->lsn('flush'));
    expire_backups();

    $cascaded->backup('of_cascaded');
    is(get_horizon($node), get_start_lsn($cascaded, 'of_cascaded'),
        "a backup of a cascaded standby sets the primary's horizon");
    $cascaded->stop;
    expire_backups();

    $node->stop;
    $standby->alter_system('yezzey.maintenance_interval' => '100ms');
    $standby->backup('while_down');
    like($standby->run_sql('SELECT condition FROM yezzey.health'), qr/unreported_backup/,
        'yezzey.health shows a backup that could not be reported');
    $standby->restart;
    $node->start;
    ok($node->poll_query_until('postgres', 'SELECT yezzey_backup_horizon() IS NOT NULL'),
        'the standby reports the backup again once the primary is up');

    $standby->alter_system(primary_conninfo => '');
    $standby->backup('detached');
    like($standby->run_sql('SELECT detail FROM yezzey.health'), qr/primary_conninfo is not set/,
        'yezzey.health shows that primary_conninfo is not set');
    $standby->run_sql('SELECT yezzey_set_backup_horizon(yezzey_backup_horizon())');
    is($standby->run_sql("SELECT count(*) FROM yezzey.health WHERE condition = 'unreported_backup'"), 0,
        'setting the horizon clears the unreported_backup condition');

    $standby->stop;
    $node->run_sql('DROP TABLE t');
    check_retention_reason($node, 'horizon', "the primary retains the objects that a standby's backup needs");
    expire_backups();
};

subtest 'failover' => sub {
    my $standby = create_node_from_backup('successor', $node);

    $node->run_sql('SELECT yezzey_clear_backup_horizon()');
    $node->stop;
    $standby->promote;
    $standby->run_sql('SELECT yezzey_claim_storage()');
    is(get_horizon($standby), '', "the former owner's later value replaces the one in the standby's backup");
    $standby->stop;
};

subtest 'archive_mode on' => sub {
    my $archiver = create_node('archiver', conf => $NO_MAINTENANCE_CONF,
        init => [ allows_streaming => 1, has_archiving => 1 ]);

    $archiver->run_sql(make_offloaded_table_sql('early') . 'DROP TABLE early');
    is($archiver->run_sql('SELECT condition FROM yezzey.health'), 'stuck_horizon',
        'archiving without a horizon is a health condition');
    $archiver->backup('base');
    check_retention_reason($archiver, 'archive_mode',
        'a backup does not release objects that earlier backups may need');
    $archiver->run_sql('SELECT yezzey_set_backup_horizon(yezzey_backup_horizon())');
    is(collect_garbage($archiver), '1|0', 'setting the horizon explicitly releases the objects');
};

done_testing;
