# A changed URL or endpoint is written to only once it has all of the database's objects.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Io;
use Yezzey::Lifecycle;
use Yezzey::FaultProxy;

my $minio  = Yezzey::Minio->start;
my $node   = create_node('main', store => $minio, prefix => 'old', init => [ allows_streaming => 1 ],
    conf => $NO_MAINTENANCE_CONF);
my $rows   = make_rows_query(1, 5000);
my $insert = "INSERT INTO t $rows";

sub use_prefix { return $node->alter_system('yezzey.storage_url' => "s3://yezzey/$_[0]") }

# Returns a pattern for the error about missing objects. The argument is a count such as '1 of 5'.
sub make_error_pattern { return qr/is missing objects referenced by database.*\b$_[0] are missing.*HINT: +Set yezzey.storage_url/s }

sub copy_objects
{
    my ($source_prefix, $target_prefix) = @_;

    $minio->put_object(s{^$source_prefix/}{$target_prefix/}r, $minio->get_object($_)) for $minio->list_keys("$source_prefix/");
    return;
}

sub wait_for_lock_waiter
{
    return $node->poll_query_until('postgres',
        "SELECT count(*) > 0 FROM pg_locks WHERE mode = 'ShareLock' AND NOT granted")
      || die 'no session waits for a lock';
}

$node->run_sql(make_offloaded_table_sql('t') . "$insert; $insert; CREATE TABLE local_table USING ao_column AS $rows");
$node->run_sql('CREATE DATABASE other');

subtest 'a mistyped prefix' => sub {
    use_prefix('odl');
    like($node->get_sql_error($_), make_error_pattern('3 of 3'), "rejected: $_")
      for $insert, "SELECT yezzey_offload_relation('local_table')", 'SELECT yezzey_vacuum_garbage(true)';
    $node->psql('other', 'CREATE EXTENSION yezzey; SELECT yezzey_vacuum_garbage(true)', stderr => \my $error);
    like($error, qr/database "postgres".*is missing objects/, 'collection from another database is rejected');
    $node->restart;
    like($node->get_sql_error($insert), qr/55000: .*is missing objects/, 'writes are still rejected after a restart');
    is($node->get_sql_error("INSERT INTO local_table $rows; INSERT INTO t VALUES (0)"), '', 'local writes succeed');
    is_deeply([ $minio->list_keys('odl/') ], [], 'nothing is written under the mistyped prefix');

    use_prefix('/old/');
    $node->run_sql($insert);
    is($node->run_sql('SELECT count(*) FROM yezzey.store_history'), 1,
        'another spelling of the old URL is the same location');
};

subtest 'an incomplete copy' => sub {
    copy_objects('old', 'new');

    my ($missing, $truncated) = list_data_objects($minio, 'new');
    $minio->delete_object($missing);
    $minio->put_object($truncated, 'cut');
    use_prefix('new');
    like($node->get_sql_error($insert), make_error_pattern('2 of 4'), 'writing to an incomplete copy is rejected');
    like($node->get_sql_error('SELECT yezzey_vacuum_garbage()'), qr/such as "(\Q$missing\E|\Q$truncated\E)"/,
        'the error names a missing object');

    copy_objects('old', 'new');
    $node->run_sql($insert);
    is($node->run_sql('SELECT count(*) FROM t'), 25001, 'writing succeeds once the copy is complete');
    use_prefix('old');
    like($node->get_sql_error($insert), make_error_pattern('1 of 5'),
        'the old location is rejected once it lacks a new object');
    use_prefix('new');
};

subtest 'a transaction that is still writing to the former location' => sub {
    my $session = $node->background_psql('postgres');

    copy_objects('new', 'newer');
    $session->query_safe("BEGIN; $insert");
    use_prefix('newer');

    my $wait_for_output = start_sql($node, $insert);
    wait_for_lock_waiter();
    $session->query_safe('COMMIT');
    $session->quit;
    like($wait_for_output->(), make_error_pattern('1 of 6'),
        'the check waits for the transaction, and requires its objects');
};

subtest 'a statement that began before the change' => sub {
    use_prefix('new');
    copy_objects('new', 'newer');

    my $lock_holder = $node->background_psql('postgres');
    $lock_holder->query_safe('SELECT pg_advisory_lock(1)');

    my $wait_for_output = start_sql($node, "DO 'BEGIN PERFORM pg_advisory_lock_shared(1); $insert; END'");
    wait_for_lock_waiter();
    use_prefix('newer');
    $node->run_sql($insert);
    $lock_holder->quit;
    like($wait_for_output->(), make_error_pattern('1 of 7'), 'the statement cannot write to the former location');
    is($node->run_sql("SELECT count(*) FROM yezzey_verify('t')"), 0, 'the table is complete in the new location');
};

subtest 'a standby with the former URL' => sub {
    my $standby = create_node_from_backup('standby', $node);

    $standby->alter_system('yezzey.storage_url' => 's3://yezzey/new');
    $standby->promote;
    like($standby->get_sql_error($insert), make_error_pattern('1 of 7'), 'writes are rejected after promotion');
    $standby->stop;
};

subtest 'another endpoint' => sub {
    my $fault_proxy = Yezzey::FaultProxy->start($minio);

    $node->alter_system('yezzey.s3_endpoint' => $fault_proxy->endpoint);
    is(collect_garbage($node), '0|0', 'another endpoint of the same store is accepted');
    $minio->delete_object((get_object_keys($node, 't'))[0]);
    is($node->get_sql_error($insert), '', 'an object that is lost after the check blocks no write');

    $node->alter_system('yezzey.s3_endpoint' => $minio->endpoint);
    like($node->get_sql_error($insert), make_error_pattern('1 of 8'),
        'the next endpoint change detects the lost object');
    is($node->get_sql_error("TRUNCATE t; $insert"), '', 'truncating the affected table allows writes again');
};

done_testing;
