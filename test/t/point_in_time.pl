# Restores to points around each kind of change, after collection has run.
use strict;
use warnings;
use File::Spec;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $minio = Yezzey::Minio->start;
my $node = create_node('main', store => $minio, conf => $NO_MAINTENANCE_CONF,
    init => [ allows_streaming => 1, has_archiving => 1 ]);
my @restore_points;

# Creates the restore point $name, and records the digest that t must have when restored to it.
sub create_restore_point
{
    my ($name) = @_;
    $node->run_sql("SELECT pg_create_restore_point('$name')");
    push @restore_points, [ $name, $node->get_digest('reference') ];
    return;
}

sub archive_all_wal
{
    my $wal_file = $node->run_sql('CREATE TABLE filler (); DROP TABLE filler; SELECT pg_walfile_name(pg_switch_wal())');
    return $node->poll_query_until('postgres',
        "SELECT NOT EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready')
         AND last_archived_wal >= '$wal_file' FROM pg_stat_archiver") || die 'WAL was not archived';
}

$node->run_sql(make_offloaded_table_sql('early') . 'DROP TABLE early');
check_retention_reason($node, 'yezzey_set_backup_horizon', 'with archiving and no horizon, all garbage is retained');

$node->run_sql('CREATE TABLE t (k int, v text) USING ao_column; CREATE TABLE reference (LIKE t) USING heap;'
      . mirror_to_reference('INSERT INTO % ' . make_rows_query(1, 10000)));
$node->backup('base');
my ($start_lsn) = slurp_file($node->backup_dir . '/base/backup_label') =~ /START WAL LOCATION: (\S+)/;
$node->run_sql("SELECT yezzey_set_backup_horizon('$start_lsn')");

create_restore_point('before offload');
my $resume = pause_at_fault_point($node, 'offload-uploaded', "SELECT yezzey_offload_relation('t')");
create_restore_point('during offload');
$resume->();
create_restore_point('after offload');

my $session = $node->background_psql('postgres');
$session->query_safe('BEGIN;' . mirror_to_reference("UPDATE % SET v = 'new' WHERE k <= 6000"));
create_restore_point('during update');
$session->query_safe('COMMIT');
create_restore_point('after update');

$resume = pause_at_fault_point($node, 'merge-written', "SELECT yezzey_compact('t')");
create_restore_point('during merge');
$resume->();
$node->run_sql("SELECT yezzey_compact('t')") for 1 .. 2;
create_restore_point('after merge');

$session->query_safe('BEGIN; DROP TABLE t');
create_restore_point('during drop');
$session->query_safe('COMMIT');
$session->quit;
like(collect_garbage($node), qr/^1\|[1-9]/, 'collection deletes only objects that expired before the backup');
$node->run_sql("SELECT pg_create_restore_point('after drop')");
archive_all_wal();

for my $index (0 .. $#restore_points + 1) {
    my ($name, $digest) = @{ $restore_points[$index] // ['after drop'] };
    my $copy = create_node_from_backup("restored_$index", $node, backup => 'base',
        init => [ has_restoring => 1, standby => 0 ],
        conf => "recovery_target_name = '$name'\nrecovery_target_action = promote\n"
          . "recovery_target_timeline = current\narchive_mode = off");

    wait_until('recovery ends', sub { $copy->run_sql('SELECT pg_is_in_recovery()') eq 'f' });
    if ($digest) {
        is($copy->get_digest('t'), $digest, "restored to $name");
    } else {
        is($copy->run_sql("SELECT to_regclass('t')"), '', "restored to $name");
        check_retention_reason($copy, 'yezzey_claim_storage', 'a restored server deletes nothing');
    }
    $copy->stop('immediate');
    $copy->clean_node;
}
release_pins($node);
collect_garbage($node);
$node->run_sql('SELECT yezzey_set_backup_horizon(pg_current_wal_insert_lsn())');
like(collect_garbage($node), qr/^[1-9]\d*\|0$/, 'advancing the horizon releases the remaining objects');

subtest 'pgBackRest' => sub {
    my $home = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir());
    my @pgbackrest = ('pgbackrest', '--stanza=main');
    my ($version) = (run_command([ 'pgbackrest', 'version' ]))[0] =~ /(\d+\.\d+)/;
    my $major = $node->run_sql("SELECT current_setting('server_version_num')::int / 10000");

    plan skip_all => "pgBackRest $version is older than PostgreSQL $major"
      if $version < +{ 15 => 2.41, 16 => 2.47, 17 => 2.53, 18 => 2.56 }->{$major};

    append_to_file("$home/conf", <<"END");
[global]
repo1-path=$home/repository
repo1-retention-full=1
lock-path=$home/lock
spool-path=$home/spool
log-level-file=off
compress-type=none
start-fast=y
repo1-bundle=y
[main]
pg1-path=${\File::Spec->rel2abs($node->data_dir)}
pg1-port=${\$node->port}
pg1-socket-path=${\$node->host}
END
    local @ENV{qw(PGBACKREST_CONFIG PGHOST PGPORT PGDATABASE)} =
      ("$home/conf", $node->host, $node->port, 'postgres');
    $node->alter_system(archive_command => "@pgbackrest --config=$home/conf archive-push %p");
    system_or_bail(@pgbackrest, 'stanza-create');

    $node->run_sql(make_offloaded_table_sql('expired') . make_offloaded_table_sql('t') . 'DROP TABLE expired');
    system_or_bail(@pgbackrest, '--type=full', 'backup');
    $node->run_sql("SELECT pg_create_restore_point('kept'); DROP TABLE t");

    my ($command) = slurp_file('docs/operations.md') =~ /```sh\n(psql .*?)```/s;
    system_or_bail('sh', '-ec', $command);
    is(collect_garbage($node), '1|1', 'the documented command frees only what the backup does not need');
    archive_all_wal();

    $node->stop;
    system_or_bail(@pgbackrest, qw(--delta --type=name --target=kept --target-action=promote restore));
    $node->start;
    wait_until('recovery ends', sub { $node->run_sql('SELECT pg_is_in_recovery()') eq 'f' });
    $node->check_same_rows('t', make_rows_query(1, 5000), 'the dropped table is restored in place');
    is($node->run_sql('SELECT is_this_server FROM yezzey.storage_owner'), 'f',
        'the restored server has a new identity');
    $node->stop;
};

done_testing;
