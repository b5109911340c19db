# Standbys, promotion, and copies of a cluster that share its prefix or a copy of it.
use strict;
use warnings;
use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $minio = Yezzey::Minio->start;
my $primary = create_node('primary', store => $minio, prefix => 'p',
    init => [ allows_streaming => 1 ], conf => $NO_MAINTENANCE_CONF);
my $rows = make_rows_query(1, 5000);

# Tests that the number of pins that $node sees becomes $count.
sub wait_for_pin_count
{
    my ($node, $count, $name) = @_;
    return ok($node->poll_query_until('postgres', "SELECT count(*) = $count FROM yezzey.pins"), $name);
}

# These tests are about pins, so each backup is declared expired at once.
sub take_backup
{
    my ($node, $name) = @_;
    $node->backup($name);
    return $node->run_sql('SELECT yezzey_clear_backup_horizon()');
}

sub start_standby
{
    my ($name, $source, %options) = @_;
    take_backup($source, $name);
    return create_node_from_backup($name, $source, backup => $name, %options);
}

# yezzey_release_pin() accepts a server id in either case.
sub release_pins_by_uppercase_id { return $_[0]->run_sql('SELECT yezzey_release_pin(upper(server)) FROM yezzey.pins') }

# Returns the backup horizon in the owner's control record.
sub get_recorded_horizon
{
    my $lsn = hex(($minio->get_object('p/control/owner') =~ /^horizon=(\w+)$/m)[0]);
    return sprintf '%X/%X', $lsn >> 32, $lsn & 0xFFFFFFFF;
}

$primary->run_sql("SELECT yezzey_set_backup_horizon('0/10');" . join '',
    map { make_offloaded_table_sql($_) } qw(kept t1 t2 t3 t4));
is(get_recorded_horizon(), '0/10', "a horizon from before the first object is in the owner's record");
$primary->run_sql('SELECT yezzey_clear_backup_horizon()');
is(get_recorded_horizon(), '0/0', "clearing the horizon updates the owner's record");
take_backup($primary, 'base');

subtest 'a copy that starts without recovery' => sub {
    my $copy = create_node_from_backup('staging', $primary, backup => 'base', init => []);

    wait_for_pin_count($primary, 1, 'the copy pins itself');
    $copy->run_sql("INSERT INTO kept $rows; DROP TABLE t2");
    check_retention_reason($copy, 'yezzey_claim_storage', 'the copy can write, but deletes nothing');

    $primary->run_sql('DROP TABLE t1');
    check_retention_reason($primary, 'pinned', 'the owner retains the objects that the copy inherited or wrote');
    is($copy->run_sql('SELECT count(*), sum(k) FROM (TABLE t1 UNION ALL TABLE kept) AS both_tables'),
        '15000|37507500', 'the copy reads inherited objects and its own');

    $primary->run_sql("SELECT pg_switch_wal(); CREATE TABLE filler (); SELECT pg_switch_wal();"
          . make_offloaded_table_sql('later') . 'DROP TABLE later');
    is(collect_garbage($primary), '1|2', 'objects that the owner wrote after the copy started are not pinned');

    $copy->stop;
    like($primary->get_sql_error("SELECT yezzey_release_pin('nobody')"), qr/42704/, 'releasing an unknown pin fails');
    release_pins_by_uppercase_id($primary);
    is(collect_garbage($primary), '2|0', 'releasing the pin releases the remaining objects');
};

subtest 'a copy that is refreshed in place, and so keeps its id' => sub {
    my $copy = create_node_from_backup('nightly', $primary, backup => 'base', init => []);
    my $directory = $copy->data_dir;

    wait_for_pin_count($primary, 1, 'the copy pins itself');
    $copy->stop;
    $primary->run_sql(make_offloaded_table_sql('recent'));
    take_backup($primary, 'newer');

    my $settings = slurp_file("$directory/postgresql.conf");
    remove_tree($directory, { keep_root => 1 });
    system_or_bail('cp', '-R', $primary->backup_dir . '/newer/.', $directory);
    append_to_file("$directory/postgresql.conf", $settings);
    $copy->start;
    $copy->run_sql("INSERT INTO kept $rows");
    wait_for_pin_count($primary, 1, 'the refreshed copy still has one pin');

    $primary->run_sql('DROP TABLE recent');
    is(collect_garbage($primary), '0|2', 'the pin covers the objects of the newer backup');
    $copy->check_same_rows('recent', $rows, 'the copy reads a table from the newer backup');

    my $resume = pause_at_fault_point($copy, 'claim-recorded', 'SELECT yezzey_claim_storage()');
    $primary->run_sql('SELECT yezzey_claim_storage()');
    $resume->();
    is(collect_garbage($primary), '0|2', 'the copy stays pinned if the owner claims the prefix concurrently');
    $copy->stop;
    release_pins_by_uppercase_id($primary);
    collect_garbage($primary);
};

subtest 'a copy on a copy of the bucket' => sub {
    take_backup($primary, 'with_bucket');
    $minio->put_object(s{^p/}{q/}r, $minio->get_object($_)) for $minio->list_keys('p/');

    my $copy = create_node_from_backup('bucket_copy', $primary, backup => 'with_bucket', init => [],
        conf => "yezzey.storage_url = 's3://yezzey/q'");
    $copy->check_same_rows('kept', $rows, 'the copy reads its tables after only the URL is changed');
    $copy->run_sql("INSERT INTO kept $rows; SELECT yezzey_claim_storage(); DROP TABLE t2");
    release_pins_by_uppercase_id($copy);
    is(collect_garbage($copy), '1|0', 'the copy collects garbage once it has claimed the prefix');
    check_store_matches_catalog($copy, $minio, 'q', "the copy's prefix has exactly the referenced objects");
    is($primary->run_sql('SELECT is_this_server, (SELECT count(*) FROM yezzey.pins) FROM yezzey.storage_owner'),
        't|0', 'the original is unaffected');
    $copy->stop;
};

subtest 'a standby that is not connected' => sub {
    my $standby = start_standby('detached', $primary, conf => "primary_conninfo = ''");

    wait_for_pin_count($primary, 1, 'the disconnected standby pins itself');
    $primary->run_sql('DROP TABLE t2');
    check_retention_reason($primary, 'pinned', 'the pin retains the objects of a dropped table');
    $standby->check_same_rows('t2', $rows, 'the standby reads the dropped table');

    $standby->alter_system(primary_conninfo => $primary->connstr =~ s/'/''/gr);
    wait_for_pin_count($primary, 0, 'the pin is removed once the standby streams');
    $primary->wait_for_catchup($standby->name);
    is(collect_garbage($primary), '1|0', 'the object is deleted once the standby has caught up');
    $standby->stop;
};

subtest 'a delayed standby with a slot' => sub {
    $primary->run_sql("SELECT pg_create_physical_replication_slot('delayed', true);" . make_offloaded_table_sql('moved'));

    my $standby = start_standby('delayed', $primary,
        conf => "primary_slot_name = delayed\nrecovery_min_apply_delay = 1h");

    wait_for_pin_count($primary, 1, 'the delayed standby pins itself although it streams');
    $primary->run_sql("SELECT yezzey_load_relation('moved')");
    $primary->wait_for_catchup($standby->name, 'flush', $primary->lsn('flush'));
    $standby->stop;
    check_retention_reason($primary, 'pinned', 'the pin retains an object whose release is received but not replayed');
    $standby->start;
    $standby->check_same_rows('moved', $rows, 'the delayed standby reads the old object');

    $standby->alter_system(recovery_min_apply_delay => 0);
    wait_for_pin_count($primary, 0, 'the pin is removed when the delay is disabled');
    $standby->stop;
    $primary->poll_query_until('postgres', 'SELECT NOT active FROM pg_replication_slots');
    $primary->run_sql("SELECT pg_drop_replication_slot('delayed'); DROP TABLE moved");
    is(collect_garbage($primary), '1|0', 'the object is deleted once the pin and the slot are removed');
};

my $standby = start_standby('standby', $primary, env => { $minio->create_read_only_credentials });

subtest 'a standby with read-only credentials' => sub {
    $primary->run_sql("INSERT INTO kept $rows; DELETE FROM kept WHERE k > 4000");
    $primary->wait_for_catchup($standby);
    is($standby->get_digest('kept'), $primary->get_digest('kept'), 'the standby reads offloaded tables');

    $standby->run_sql('SELECT pg_wal_replay_pause()');
    $standby->poll_query_until('postgres', "SELECT pg_get_wal_replay_pause_state() = 'paused'");
    $primary->run_sql('DROP TABLE t3');
    check_retention_reason($primary, 'standby', 'objects are retained until the standby replays their release');
    $standby->check_same_rows('t3', $rows, 'the paused standby reads the dropped table');

    $standby->run_sql('SELECT pg_wal_replay_resume()');
    $primary->wait_for_catchup($standby);
    check_retention_reason($standby, 'recovery', 'collection on a standby reports garbage, but deletes nothing');
    like($standby->get_sql_error('SELECT yezzey_claim_storage()'), qr/55000/, 'a standby cannot claim the prefix');
    is(collect_garbage($primary), '1|0', 'the primary deletes the object once the standby has caught up');
};

subtest "a standby's queries" => sub {
    my $session;
    my $open_cursor = sub {
        $session = $standby->background_psql('postgres', on_error_stop => 0);
        $primary->run_sql("SELECT yezzey_offload_relation('wide')");
        $primary->wait_for_catchup($standby);
        $session->query_safe('BEGIN; DECLARE c CURSOR FOR SELECT v FROM wide; FETCH 1 FROM c');

        # Kill the proxy, because its read-ahead buffers would mask a deleted object.
        kill 'KILL', $standby->run_sql('SELECT proxy_pid FROM yezzey.stat_io');
        $primary->run_sql("SELECT yezzey_load_relation('wide')");
        $primary->wait_for_catchup($standby);
    };

    # The stripe is so large that the cursor's first fetch reads only its beginning.
    $primary->run_sql('CREATE TABLE wide USING ao_column WITH (compresstype = none) AS
                       SELECT repeat(md5(k::text), 8) AS v FROM generate_series(1, 50000) AS k');
    $standby->alter_system(max_standby_streaming_delay => -1, hot_standby_feedback => 'on');
    $primary->poll_query_until('postgres', 'SELECT backend_xmin IS NOT NULL FROM pg_stat_replication');
    $open_cursor->();
    check_retention_reason($primary, 'snapshot', "with hot_standby_feedback, a standby's query retains objects");
    is($session->query_safe("MOVE ALL IN c;\n\\echo :ROW_COUNT\nCOMMIT"), 49999,
        'with hot_standby_feedback, the query finishes');
    $session->quit;

    $standby->alter_system(hot_standby_feedback => 'off');
    $primary->poll_query_until('postgres', 'SELECT backend_xmin IS NULL FROM pg_stat_replication');
    $open_cursor->();
    like(collect_garbage($primary), qr/^[1-9]\d*\|0$/,
        "without hot_standby_feedback, a standby's query retains nothing");
    is(($session->query("MOVE ALL IN c;\n\\echo :SQLSTATE\nROLLBACK"))[0], '40001',
        'without hot_standby_feedback, the query fails with a recovery conflict');
    $session->quit;
    $primary->run_sql('DROP TABLE wide');
};

subtest 'promotion' => sub {
    collect_garbage($primary);
    $standby->stop;
    $standby->set_env($minio->credentials, AWS_SESSION_TOKEN => undef);
    $standby->start;
    $primary->wait_for_catchup($standby);
    $standby->promote;
    wait_for_pin_count($primary, 1, 'the promoted server pins itself');

    $standby->run_sql("INSERT INTO kept $rows; DROP TABLE t4");
    is($standby->run_sql('SELECT count(*) FROM kept'), 13000, 'the promoted server reads and writes');
    check_retention_reason($standby, 'yezzey_claim_storage',
        'the promoted server deletes nothing before it claims the prefix');

    # The standby's own horizon is later, so it would release more. No collection finishes before the claim.
    $standby->run_sql("SELECT pg_switch_wal(); CREATE TABLE padding (); SELECT pg_switch_wal();"
          . make_offloaded_table_sql('backed_up') . 'DROP TABLE backed_up;
        SELECT yezzey_set_backup_horizon(pg_current_wal_insert_lsn())');
    $primary->run_sql('SELECT pg_switch_wal();' . make_offloaded_table_sql('late') . 'DROP TABLE late');
    $primary->run_sql('SELECT yezzey_set_backup_horizon(pg_current_wal_insert_lsn())');

    my $horizon = $primary->run_sql('SELECT yezzey_backup_horizon()');
    my $resume = pause_at_fault_point($primary, 'collect-judged',
        'SELECT count(*) FILTER (WHERE deleted) FROM yezzey_vacuum_garbage(true)');
    $standby->run_sql('SELECT yezzey_claim_storage(), yezzey_claim_storage()');
    is($resume->(), 0, 'a claim stops the former owner in the middle of a run');
    is($standby->run_sql("SELECT count(*) FROM yezzey_vacuum_garbage(true) WHERE reason ~ 'pinned'"), 2,
        'the claim pins the former owner');
    $primary->check_same_rows('t4', $rows, 'the former owner still reads its tables');

    $primary->stop;
    release_pins_by_uppercase_id($standby);
    is($standby->run_sql('SELECT yezzey_backup_horizon()'), $horizon,
        "the new owner inherits the former owner's earlier horizon");
    is(collect_garbage($standby), '1|2',
        'the new owner retains objects that expired, or were first seen unpinned, after the horizon');
    is(get_recorded_horizon(), $horizon, 'the new owner writes the inherited horizon to its record');
    $standby->run_sql('SELECT yezzey_set_backup_horizon(pg_current_wal_insert_lsn())');
    is(collect_garbage($standby), '2|0', "the new owner collects the former one's objects too");
    check_store_matches_catalog($standby, $minio, 'p', 'the prefix has exactly the referenced objects');

    $standby->run_sql('INSERT INTO kept VALUES (0); DROP TABLE kept;' . make_offloaded_table_sql('t'));
    $standby->run_sql("ALTER TABLE t SET (offload_policy = cache_writes); INSERT INTO t $rows");
    $standby->alter_system('yezzey.maintenance_interval' => 30);
    ok($standby->poll_query_until('postgres',
            "SELECT count(*) = 2 OR sum(rows) = 10000 FROM yezzey.chunk WHERE driver = 'remote'"),
        'background work runs after promotion');
};

subtest 'a directory whose pins cannot be listed' => sub {
    my $owner             = create_node('owner', init => [ allows_streaming => 1 ], conf => $NO_MAINTENANCE_CONF);
    my $control_directory = $owner->store_directory . '/control';

    $owner->run_sql(make_offloaded_table_sql('t'));
    take_backup($owner, 'base');

    my $copy = create_node_from_backup('pinned', $owner, backup => 'base', init => []);

    wait_for_pin_count($owner, 1, 'the copy pins itself');
    $owner->run_sql('DROP TABLE t');
    chmod 0300, $control_directory;
    like($owner->get_sql_error('SELECT yezzey_vacuum_garbage(true)'), qr/Could not list.*control/,
        'collection fails if the pins cannot be listed');
    chmod 0600, $control_directory;
    like($owner->get_sql_error('TABLE yezzey.pins'), qr/Permission denied/,
        'yezzey.pins fails if the pins cannot be read');
    chmod 0700, $control_directory;
    $copy->check_same_rows('t', $rows, 'the copy keeps its rows');
    mkdir $owner->store_directory . '/lost+found', 0;
    check_retention_reason($owner, 'pinned', 'an unreadable unrelated directory is skipped');
    rmdir $owner->store_directory . '/lost+found';
};

done_testing;
