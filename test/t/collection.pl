# Which objects garbage collection deletes and retains on a single server.
use strict;
use warnings;
use Test::More;
use Yezzey;
use Yezzey::Io;
use Yezzey::Lifecycle;

my $minio = Yezzey::Minio->start;
my $node = create_node('main', store => $minio, prefix => 'a', init => [ allows_streaming => 1 ],
    conf => "$NO_MAINTENANCE_CONF max_prepared_transactions = 2");
my $rows = make_rows_query(1, 5000);

sub check_store { return check_store_matches_catalog($node, $minio, 'a', @_) }

$node->run_sql(make_offloaded_table_sql('t'));
is($node->run_sql('SELECT is_this_server FROM yezzey.storage_owner'), 't',
    'the first server that writes owns the prefix');

subtest 'storage cost and request count' => sub {
    my $size = $minio->get_object_sizes('a/')->{ (get_object_keys($node, 't'))[0] };

    is($node->run_sql('SET yezzey.storage_price = 1024; SELECT monthly_cost FROM yezzey.tables'),
        sprintf('%.6f', $size / 2**20), 'monthly_cost uses yezzey.storage_price');
    is(measure_io_delta($node, 'requests', sub { collect_garbage($node) }), 3,
        'a collection that finds no garbage sends only three requests');
};

subtest 'objects that this cluster did not write' => sub {
    my ($name) = (get_object_keys($node, 't'))[0] =~ m{^a/(.*)};
    my $unrelated = 'a/' . '1' x 16 . substr $name, 16;
    my @foreign_objects = ("ab/$name", "a/b/$name", "a/$name.bak", 'a/notes.txt', 'a/' . uc $name);

    $minio->put_object($_, 'x') for @foreign_objects, $unrelated;
    check_retention_reason($node, 'unrelated cluster', "another cluster's object is reported");
    is($minio->get_object($_), 'x', "$_ is untouched") for @foreign_objects, $unrelated;
    $minio->delete_object($_) for @foreign_objects, $unrelated;

    for my $url ('s3://yezzey/a/', 's3://yezzey//a') {
        $node->alter_system('yezzey.storage_url' => $url);
        is(collect_garbage($node), '0|0', "nothing is garbage under $url");
    }
    $node->check_same_rows('t', $rows, 'the table is intact');
};

subtest 'DROP TABLE' => sub {
    my ($key) = get_object_keys($node, 't');
    my $size = $minio->get_object_sizes($key)->{$key};

    is($node->run_sql('BEGIN; DROP TABLE t; SELECT deleted FROM yezzey_vacuum_garbage(true); ROLLBACK'),
        '', 'an uncommitted drop frees nothing, even for its own session');
    $node->check_same_rows('t', $rows, 'the table keeps its rows after the drop is rolled back');

    $node->run_sql('DROP TABLE t');
    is($node->run_sql("SELECT 'a/' || x_path, last_use_lsn <= expire_lsn FROM yezzey.yezzey_expire_index"),
        "$key|t", 'the expire index lists the object');
    is($node->run_sql('SELECT path, bytes, deleted FROM yezzey_vacuum_garbage()'),
        "$key|$size|f", 'a dry run deletes nothing');

    $node->alter_system('yezzey.gc_retention' => '1h');
    check_retention_reason($node, 'gc_retention', 'yezzey.gc_retention retains the object');
    like($node->run_sql('SELECT path, reason FROM yezzey.garbage'), qr/^\Q$key\E\|.*gc_retention/,
        'yezzey.garbage shows the retention reason');
    $node->alter_system('yezzey.gc_retention' => 0);
    is(collect_garbage($node), '1|0', 'the object is deleted after the retention period');
    is($node->run_sql('SELECT count(*) FROM yezzey.expired UNION ALL SELECT count(*) FROM yezzey.garbage'),
        "0\n0", 'deleting the object removes its catalog rows');
    check_store('the prefix is empty');
};

subtest 'every statement that releases objects' => sub {
    $node->run_sql(make_offloaded_table_sql('t') . join '', map { "$_; INSERT INTO t $rows;" }
        'TRUNCATE t', 'ALTER TABLE t ALTER k TYPE bigint', 'VACUUM FULL t',
        'CREATE INDEX i ON t (k); CLUSTER t USING i', 'ALTER TABLE t ADD x int; ALTER TABLE t DROP x',
        "SELECT yezzey_load_relation('t'), yezzey_offload_relation('t')",
        "BEGIN; SAVEPOINT s; INSERT INTO t $rows; SELECT sum(k) FROM t; ROLLBACK TO s; COMMIT",
        'CREATE SCHEMA s;' . make_offloaded_table_sql('s.t') . 'DROP SCHEMA s CASCADE');
    like(collect_garbage($node), qr/^[1-9]\d*\|0$/, 'all released objects are deleted');
    check_store('no referenced object is deleted');
    is($node->run_sql('SELECT count(*), sum(k) FROM t'), 8 * 5000 . '|' . 8 * 12502500, 'the table keeps its rows');
    $node->run_sql('DROP TABLE t');
    collect_garbage($node);
};

subtest 'collection of one table' => sub {
    $node->run_sql(make_offloaded_table_sql('t') . make_offloaded_table_sql('u') . 'CREATE ROLE plain');
    my ($key) = get_object_keys($node, 't');

    $node->run_sql('TRUNCATE t, u');
    is($node->run_sql("SELECT path, deleted FROM yezzey_vacuum_relation('t', true)"), "$key|t",
        "yezzey_vacuum_relation deletes the table's object");
    is($node->run_sql("SELECT deleted FROM yezzey_vacuum_garbage_relation('public', 'u')"), 'f',
        "another table's object is not deleted");
    like($node->get_sql_error("SET ROLE plain; SELECT $_"), qr/42501/, "$_ requires a privilege")
      for "yezzey_vacuum_relation('u')", 'yezzey_vacuum_garbage()', 'yezzey_claim_storage()',
      "yezzey_set_backup_horizon('0/1')", 'yezzey_clear_backup_horizon()', "yezzey_release_pin('0')",
      '* FROM yezzey.garbage', '* FROM yezzey.pins';
    is($node->run_sql('SET ROLE plain; SELECT count(*) FROM yezzey.yezzey_expire_index'), 0,
        'the expired objects of other owners are hidden');
    $node->run_sql('DROP TABLE u');
    collect_garbage($node);
};

subtest 'transactions and snapshots' => sub {
    my $session = $node->background_psql('postgres');

    $session->query_safe("BEGIN; INSERT INTO t $rows; SELECT sum(k) FROM t");
    check_retention_reason($node, 'still running', 'an uncommitted upload is kept');
    $session->query_safe("PREPARE TRANSACTION 'p'");
    $session->quit;
    $node->restart;
    check_retention_reason($node, 'prepared', "a prepared transaction's upload is retained after a restart");
    $node->run_sql("COMMIT PREPARED 'p'");
    $node->check_same_rows('t', $rows, "the prepared transaction's rows are readable after the commit");

    $session = $node->background_psql('postgres');
    $session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    $node->run_sql("SELECT yezzey_load_relation('t')");
    check_retention_reason($node, 'snapshot', 'a snapshot without a lock keeps an object');
    $session->query_safe('COMMIT');
    is(collect_garbage($node), '1|0', 'the object is deleted once the snapshot ends');

    $node->run_sql("SELECT yezzey_offload_relation('t')");
    $session->query_safe("BEGIN; INSERT INTO t $rows; SELECT sum(k) FROM t; ROLLBACK");
    is(collect_garbage($node), '1|0', 'the upload of an aborted transaction is deleted');

    my $resume = pause_at_fault_point($node, 'collect-counted', 'SELECT deleted FROM yezzey_vacuum_garbage(true)');
    $node->run_sql("INSERT INTO t $rows");
    is($resume->(), 'f', 'an object that commits between the reference scan and the listing is retained');
    $session->quit;
    check_store('the store has exactly the referenced objects');
};

subtest 'a prepared transaction that created the extension' => sub {
    $node->run_sql('CREATE DATABASE new_database');
    $node->safe_psql('new_database',
        'BEGIN; CREATE EXTENSION yezzey;' . make_offloaded_table_sql('t') . "PREPARE TRANSACTION 'p'");
    $node->restart;
    check_retention_reason($node, 'prepared', 'the objects are retained although the catalogs are not yet visible');
    is($node->safe_psql('new_database', "COMMIT PREPARED 'p'; SELECT sum(k) FROM t"), 12502500,
        "the prepared transaction's rows are readable after the commit");
    $node->run_sql('DROP DATABASE new_database');
    is(collect_garbage($node), '1|0', 'the objects are deleted after DROP DATABASE');
};

subtest 'slots and the horizon' => sub {
    $node->run_sql("SELECT pg_create_physical_replication_slot('s', true); TRUNCATE t");
    check_retention_reason($node, 'slot "s"', 'a slot keeps objects');
    $node->run_sql("SELECT pg_drop_replication_slot('s'), yezzey_set_backup_horizon('0/0')");
    $node->restart;
    check_retention_reason($node, 'backup horizon', 'a backup horizon retains objects across a restart');
    like($node->get_sql_error("SELECT yezzey_set_backup_horizon('FF/0')"), qr/22023.*ahead/,
        'a horizon in the future is rejected');
    like($node->get_sql_error('SELECT yezzey_set_backup_horizon(NULL)'), qr/22004/, 'a null horizon is rejected');
    $node->run_sql('SELECT yezzey_set_backup_horizon(pg_current_wal_lsn())');
    is(collect_garbage($node), '2|0', 'advancing the horizon releases the objects');

    $node->run_sql("INSERT INTO t $rows");
    $node->run_sql('BEGIN; DROP TABLE t; CREATE TABLE filler ();
                    SELECT yezzey_set_backup_horizon(pg_current_wal_insert_lsn()); COMMIT');
    check_retention_reason($node, 'backup horizon', 'a backup between a drop and its commit is protected');
    is($node->run_sql('SELECT expire_lsn >= yezzey_backup_horizon() FROM yezzey.yezzey_expire_index'),
        't', 'expire_lsn is not before the horizon');
    $node->run_sql('SELECT yezzey_clear_backup_horizon()');
    is(collect_garbage($node), '1|0', 'the object is deleted once the horizon is cleared');
};

subtest 'databases' => sub {
    $node->run_sql('CREATE DATABASE original');
    $node->safe_psql('original', 'CREATE EXTENSION yezzey;' . make_offloaded_table_sql('t'));

    my $resume = pause_at_fault_point($node, 'census-listed', 'SELECT count(*) FROM yezzey_vacuum_garbage(true)');
    $node->run_sql('CREATE DATABASE copied TEMPLATE original ALLOW_CONNECTIONS false');
    $node->safe_psql('original', 'DROP TABLE t');
    is($resume->(), 0,
        'a database that is copied during the reference scan and disallows connections keeps its objects');

    $node->run_sql('ALTER DATABASE copied ALLOW_CONNECTIONS true');
    is($node->safe_psql('copied', 'SELECT sum(k) FROM t'), 12502500, 'the copied database reads its table');

    my $dropping_session = $node->background_psql('copied');
    $dropping_session->query_safe('BEGIN; DROP EXTENSION yezzey CASCADE');
    like($node->get_sql_error('SET statement_timeout = 300; SELECT yezzey_vacuum_garbage(true)'),
        qr/57014/, 'collection waits for an uncommitted DROP EXTENSION');
    $dropping_session->quit;

    $node->run_sql('SELECT yezzey_set_backup_horizon(pg_current_wal_insert_lsn()); DROP DATABASE copied');
    check_retention_reason($node, 'backup horizon', "the original's older expiry does not count for the copy");
    $node->run_sql('SELECT yezzey_clear_backup_horizon()');
    is(collect_garbage($node), '1|0', 'the object is deleted after DROP DATABASE');
    is($node->safe_psql('original', 'SELECT count(*) FROM yezzey.expired'), 0,
        'the expire index of the original database is emptied too');

    $node->safe_psql('original', make_offloaded_table_sql('t') . 'DROP EXTENSION yezzey CASCADE');
    is(collect_garbage($node), '1|0', 'the object is deleted after DROP EXTENSION');
    $node->run_sql('DROP DATABASE original');
};

subtest 'clones' => sub {
    $node->run_sql(make_offloaded_table_sql('t') . "SELECT yezzey_clone_relation('t', 'c'); DROP TABLE t");
    is(collect_garbage($node), '0|0', "a clone keeps its source's objects");
    $node->check_same_rows('c', $rows, 'the clone is readable after its source is dropped');
    $node->run_sql('SELECT yezzey_set_backup_horizon(pg_current_wal_insert_lsn()); DROP TABLE c');
    check_retention_reason($node, 'backup horizon', 'a shared object expires when the last table releases it');
    $node->run_sql('SELECT yezzey_clear_backup_horizon()');
    is(collect_garbage($node), '1|0', 'the shared object is deleted once the horizon is cleared');
};

subtest 'unfinished uploads' => sub {
    my $session = $node->background_psql('postgres');

    $node->run_sql(make_offloaded_table_sql('t'));
    my ($committed_key) = get_object_keys($node, 't');
    $session->query_safe("BEGIN; INSERT INTO t $rows; SELECT sum(k) FROM t");
    my ($uncommitted_key) = grep { $_ ne $committed_key } list_data_objects($minio, 'a');

    $minio->send_request('POST', $_, '', uploads => '') for $committed_key, $uncommitted_key, 'a/third_party';
    is($node->run_sql("SELECT path FROM yezzey_vacuum_garbage(true) WHERE deleted"), $committed_key,
        'the upload of a finished transaction is aborted');
    is_deeply([ $minio->list_uploads ], [ sort $uncommitted_key, 'a/third_party' ],
        'the uploads of a running transaction and of another client are retained');
    $session->query_safe('COMMIT');
    $session->quit;
    is($node->run_sql('SELECT count(*), sum(k) FROM t'), '10000|25005000', 'the objects are intact');
    is(collect_garbage($node), '1|0', 'the second upload is aborted once its transaction ends');
};

subtest 'verification' => sub {
    $node->run_sql("INSERT INTO t $rows; INSERT INTO t $rows");
    is($node->run_sql("SELECT count(*) FROM yezzey_verify('t')"), 0, 'an intact table has no problems');

    my ($missing, $truncated, $corrupted) = get_object_keys($node, 't');
    $minio->flip_bit($corrupted);
    is($node->run_sql("SELECT path FROM yezzey_verify('t')"), $corrupted, 'only the corrupted object is reported');
    $minio->delete_object($missing);
    $minio->put_object($truncated, substr $minio->get_object($truncated), 0, 1000);
    like($node->run_sql("SELECT relation, path, rows, problem FROM yezzey_verify('public', 't') ORDER BY 2"),
        qr/^t\|$missing\|5000\|.*missing.*\nt\|$truncated\|5000\|.*1000.*\nt\|$corrupted\|5000\|.+$/,
        'each problem is named, with its table and rows');
    is($node->run_sql("SELECT DISTINCT last_ctid > first_ctid FROM yezzey_verify('t')"), 't',
        'each problem has a ctid range');
    $node->run_sql('DROP TABLE t');
    is(collect_garbage($node), '3|0', 'the remaining objects are collected');
    is($node->run_sql('SELECT count(*) FROM yezzey.expired'), 0, 'the missing object is removed from the expire index');
};

subtest 'background collection, with a store that denies the deletion of one object' => sub {
    $node->run_sql(make_offloaded_table_sql('t') . "INSERT INTO t $rows; INSERT INTO t $rows");
    my ($undeletable_key) = get_object_keys($node, 't');

    $node->set_env($minio->create_policy_credentials(qq({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": ["s3:*"], "Resource": ["arn:aws:s3:::*"]},
        {"Effect": "Deny", "Action": ["s3:DeleteObject"], "Resource": ["arn:aws:s3:::yezzey/$undeletable_key"]}]})));
    $node->stop;
    $node->start;
    $node->run_sql('DROP TABLE t');
    $node->alter_system('yezzey.maintenance_interval' => 30, 'yezzey.gc_interval' => 0, log_min_messages => 'debug1');
    wait_for_maintenance_cycle($node) for 1 .. 6;
    is(list_data_objects($minio, 'a'), 3, 'maintenance cycles do not collect while yezzey.gc_interval is 0');
    $node->alter_system('yezzey.gc_interval' => '1h');
    ok($node->poll_query_until('postgres', 'SELECT count(*) = 1 FROM yezzey.garbage WHERE refusals > 0'),
        'yezzey.garbage counts the failed deletion');
    is_deeply([ list_data_objects($minio, 'a') ], [$undeletable_key], 'the other objects are deleted');

    $node->run_sql(make_offloaded_table_sql('t') . 'DROP TABLE t');
    wait_until('a later run ends', sub { list_data_objects($minio, 'a') == 1 });
    is($node->run_sql("SELECT refusals, retry_at > now() FROM yezzey.garbage WHERE path = '$undeletable_key'"),
        '1|t', 'the failed deletion is not retried before retry_at');
};

done_testing;
