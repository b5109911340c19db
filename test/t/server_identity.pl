# Copies of one data directory with the same host name, path and inode, and changes of host name.
use strict;
use warnings;

use File::Path qw(remove_tree);
use File::Spec;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $minio     = Yezzey::Minio->start;
my $rows      = make_rows_query(1, 5000);
my $data_link = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir()) . '/data';
my ($library_directory) = run_command([ 'pg_config', '--pkglibdir' ]);
my %environment = (LD_PRELOAD => "$library_directory/fake_machine.so", FAKE_DATA_DIRECTORY => $data_link);

# Sends a heartbeat every second. With $NO_MAINTENANCE_CONF alone, the interval is one minute.
my $FAST_HEARTBEAT_CONF = "yezzey.maintenance_interval = 100ms\nyezzey.gc_interval = 0\n";

# Starts $node with $data_link as the path of its data directory.
sub start_at_link
{
    my ($node) = @_;
    unlink $data_link;
    symlink File::Spec->rel2abs($node->data_dir), $data_link or die "symlink: $!";
    return $node->start;
}

sub create_original
{
    my ($name, $settings) = @_;
    my $node = create_node($name, store => $minio, env => \%environment, start => 0,
        conf => "$NO_MAINTENANCE_CONF${settings}data_directory = '$data_link'");

    start_at_link($node);
    $node->run_sql('CREATE EXTENSION yezzey;' . join '', map { make_offloaded_table_sql($_) } qw(t1 t2));
    return $node;
}

# Returns a stopped node with a crash-consistent image of $source, which may be running.
sub copy_disk
{
    my ($name, $source) = @_;
    my $copy = create_node($name, start => 0, env => { $source->env });
    my $pid_file = $source->data_dir . '/postmaster.pid';
    my @pids;

    if (-e $pid_file) {
        my ($postmaster) = slurp_file($pid_file) =~ /^(\d+)/;
        kill 'STOP', $postmaster;
        @pids = ($postmaster, split ' ', (run_command([ 'pgrep', '-P', $postmaster ]))[0]);
        kill 'STOP', @pids;
    }
    remove_tree($copy->data_dir);
    system_or_bail('cp', '-a', $source->data_dir, $copy->data_dir);
    kill 'CONT', @pids;
    unlink $copy->data_dir . '/postmaster.pid';
    $copy->append_conf('postgresql.conf', 'port = ' . $copy->port);
    return $copy;
}

# Changing the horizon writes the server's record at once.
sub send_heartbeat
{
    my ($node) = @_;
    return $node->run_sql('SELECT yezzey_clear_backup_horizon()');
}

# Waits for the startup heartbeat of $node, which must precede any copy of its data directory.
sub wait_for_heartbeat_worker
{
    my ($node) = @_;
    return $node->poll_query_until('postgres',
        "SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'yezzey pin'") || die 'the worker did not stop';
}

sub is_owner
{
    my ($node) = @_;
    return $node->run_sql('SELECT is_this_server FROM yezzey.storage_owner') eq 't';
}

sub check_log
{
    my ($node, $pattern, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return like(slurp_file($node->logfile), $pattern, $name);
}

# Makes $first and $second each drop a table that the other keeps, insert rows and collect garbage.
# Tests that both keep their rows.
sub check_independence
{
    my ($first, $second) = @_;

    $first->run_sql("DROP TABLE t1; INSERT INTO t2 $rows");
    $second->run_sql("DROP TABLE t2; INSERT INTO t1 $rows");
    like(collect_garbage($_), qr/^0\|/, $_->name . ' deletes nothing') for $first, $second, $first;
    $first->check_same_rows('t2', "($rows UNION ALL $rows)", $first->name . ' has its rows');
    $second->check_same_rows('t1', "($rows UNION ALL $rows)", $second->name . ' has its rows');
    return;
}

subtest 'restarts under other host names' => sub {
    my $node = create_original('container', '');

    for my $mode (qw(fast immediate)) {
        $node->stop($mode);
        $node->set_env(FAKE_HOST_NAME => "host-$mode");
        start_at_link($node);
        $node->run_sql(make_offloaded_table_sql('dropped') . 'DROP TABLE dropped');
        is(collect_garbage($node), '1|0', "after a $mode shutdown, the server collects without waiting");
        like($node->run_sql('SELECT location FROM yezzey.storage_owner'), qr/^host-$mode:/,
            "the owner's record has the new host name");
    }

    $node->psql('postgres', "SET yezzey.debug_fault = 'offload-uploaded:crash';
        CREATE TABLE orphan USING ao_column AS $rows; SELECT yezzey_offload_relation('orphan')");
    $node->stop('immediate', fail_ok => 1);
    start_at_link($node);
    is(collect_garbage($node), '1|0', 'an object orphaned by a crash is not attributed to a copy');
    is($node->run_sql('SELECT count(*) FROM yezzey.pins') . $node->run_sql('TABLE yezzey.health'), '0',
        'there is no pin and no health condition');
    $node->stop;
};

subtest 'the original advances its token before the copy starts' => sub {
    my $original = create_original('first', '');
    my $copy     = copy_disk('first_copy', $original);

    send_heartbeat($original);
    start_at_link($copy);
    wait_for_query($original, 'SELECT count(*) = 1 FROM yezzey.pins', 'the copy pins itself');
    ok(is_owner($original) && !is_owner($copy), 'the original stays the owner');
    check_independence($original, $copy);
    check_log($copy, qr/another copy of this data directory/, 'the copy logs that another copy exists');
    check_log($original, qr/keeps \d+ unreferenced objects .* copies/,
        'the original logs that it retains objects for copies');
    is($copy->run_sql('SELECT condition FROM yezzey.health'), 'not_owner', 'the copy reports the not_owner condition');

    $copy->stop;
    start_at_link($copy);
    send_heartbeat($copy);
    is($original->run_sql('SELECT count(*) FROM yezzey.pins'), 1, 'a restart adds no pin');
    $_->stop for $original, $copy;
};

subtest 'the copy starts first, while the original runs' => sub {
    my $original = create_original('second', '');

    wait_for_heartbeat_worker($original);
    my $copy = copy_disk('second_copy', $original);

    start_at_link($copy);
    $copy->run_sql(make_offloaded_table_sql('dropped') . 'DROP TABLE dropped');
    ok(is_owner($copy) && !is_owner($original), 'the copy becomes the owner');
    check_retention_reason($copy, 'has until .* to be pinned',
        "the copy retains garbage until the original's next heartbeat");
    check_log($copy, qr/deletes no object until/, 'the copy logs the waiting period');
    check_independence($copy, $original);
    check_log($original, qr/another copy of this data directory/, 'the original logs that it is a copy now');
    is($copy->run_sql('SELECT count(*) FROM yezzey.pins'), 1, 'the original has one pin');
    $_->stop for $original, $copy;
};

subtest 'the original writes and stops before the copy starts' => sub {
    my $original = create_original('third', '');

    wait_for_heartbeat_worker($original);
    my $copy = copy_disk('third_copy', $original);

    $original->run_sql(make_offloaded_table_sql('later'));
    $original->stop('immediate');

    # Shortens the wait for a running copy to 3 ms.
    $minio->put_object('third/control/owner',
        $minio->get_object('third/control/owner') =~ s/^heartbeat_ms=.*/heartbeat_ms=1/mr);
    start_at_link($copy);
    $copy->run_sql('DROP TABLE t1');
    check_retention_reason($copy, 'pinned by server',
        'the copy pins the objects that the original wrote after the disk was copied');
    ok(is_owner($copy), 'the copy is the owner');
    check_log($copy, qr/another copy of this data directory has written/,
        'the copy logs that another copy has written objects');

    start_at_link($original);
    $original->check_same_rows($_, $rows, "the original still has $_") for qw(later t1);
    send_heartbeat($original);
    is($original->run_sql('SELECT count(*), bool_and(is_this_server) FROM yezzey.pins'), '1|t',
        'the original takes over the pin');
    $original->stop;

    $copy->run_sql('SELECT yezzey_release_pin(server) FROM yezzey.pins');
    is(collect_garbage($copy), '2|0', 'releasing the pin releases its objects');
    $copy->stop;
};

subtest 'copies of a stopped server, with heartbeats' => sub {
    my $original = create_original('fourth', $FAST_HEARTBEAT_CONF);

    $original->stop;
    my @copies = map { copy_disk("fourth_copy_$_", $original) } 1 .. 2;

    start_at_link($copies[0]);
    send_heartbeat($copies[0]);
    start_at_link($_) for $original, $copies[1];
    wait_for_query($original, 'SELECT count(*) = 2 FROM yezzey.pins', 'each server that starts later gets its own pin');
    check_independence($copies[0], $original);
    $copies[1]->check_same_rows($_, $rows, "the third server has $_") for qw(t1 t2);

    $copies[0]->run_sql('SELECT yezzey_release_pin(server) FROM yezzey.pins');
    wait_for_query($original, 'SELECT count(*) = 2 FROM yezzey.pins', 'running servers replace released pins');

    $_->stop for $original, $copies[1];
    wait_for_query($copies[0], "SELECT count(*) = 2 FROM yezzey.health WHERE condition = 'stale_pin'",
        'the pins of stopped servers are reported');
    $copies[0]->run_sql('SELECT yezzey_release_pin(server) FROM yezzey.pins');
    wait_for_query($copies[0], 'SELECT count(*) = 0 FROM yezzey.health',
        'releasing stale pins clears the health conditions');
    like(collect_garbage($copies[0]), qr/^[1-9]\d*\|0$/, 'the owner collects once the pins are released');
    check_store_matches_catalog($copies[0], $minio, 'fourth', 'the prefix has exactly the referenced objects');
    $copies[0]->stop;
};

subtest 'two stale copies of one image' => sub {
    my $original = create_original('fifth', '');
    my @copies   = map { copy_disk("fifth_copy_$_", $original) } 1 .. 2;

    send_heartbeat($original);
    $original->stop;
    start_at_link($copies[0]);
    $copies[0]->run_sql(make_offloaded_table_sql('own'));
    $copies[0]->stop;
    start_at_link($copies[1]);
    $copies[1]->run_sql('SELECT yezzey_claim_storage()');
    is(collect_garbage($copies[1]), '0|1', 'two stale copies do not share a pin');
    $copies[1]->stop;
    start_at_link($copies[0]);
    $copies[0]->check_same_rows('own', $rows, 'the stopped copy keeps its rows');
    $copies[0]->stop;
};

subtest 'the original takes a backup and reclaims the prefix' => sub {
    my $original = create_original('sixth', "wal_level = replica\n");

    wait_for_heartbeat_worker($original);
    my $copy = copy_disk('sixth_copy', $original);

    start_at_link($copy);
    $original->run_sql(q{SELECT pg_backup_start('b', true); SELECT pg_backup_stop(false)});
    send_heartbeat($copy);
    $copy->stop;
    $original->run_sql('SELECT yezzey_claim_storage(); SELECT yezzey_release_pin(server) FROM yezzey.pins; DROP TABLE t1');
    check_retention_reason($original, 'horizon', "the copy's record does not replace the original's horizon");
    $original->stop;
};

subtest 'a copy of a server that had no token' => sub {
    my $original = create_original('seventh', '');
    my $copy     = copy_disk('seventh_copy', $original);

    $original->run_sql(make_offloaded_table_sql('later'));
    $original->stop;
    unlink $copy->data_dir . '/yezzey_state/pgsql_tmp.identity' or die "unlink: $!";
    $minio->put_object('seventh/control/owner', $minio->get_object('seventh/control/owner') =~ s/^automatic=.*//msr);
    start_at_link($copy);
    send_heartbeat($copy);
    ok(is_owner($copy), 'the copy takes over an owner record of version 1.0');
    check_retention_reason($copy, 'pinned by server', 'the copy pins the server that wrote later objects');
    $copy->stop;
};

subtest 'a copy of the prefix with an earlier token' => sub {
    my $node = create_original('moved', '');

    $minio->put_object(s{^moved/}{target/}r, $minio->get_object($_)) for $minio->list_keys('moved/');
    send_heartbeat($node);
    $node->stop;
    $node->append_conf('postgresql.conf', "yezzey.storage_url = 's3://yezzey/target'");
    start_at_link($node);
    $node->run_sql('DROP TABLE t1');
    is(collect_garbage($node), '1|0', 'the server still owns the copied prefix');
    $node->stop;
};

done_testing;
