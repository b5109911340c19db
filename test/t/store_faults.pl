# A slow, faulty or unavailable store causes either a correct result or an error that names the cause.
# YEZZEY_TEST_SEAWEED=1 runs this against SeaweedFS, which is much slower to start than MinIO.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Io;
use Yezzey::Lifecycle qw(get_object_keys);
use Yezzey::FaultProxy;
use Yezzey::Seaweed;

my $store       = ($ENV{YEZZEY_TEST_SEAWEED} ? 'Yezzey::Seaweed' : 'Yezzey::Minio')->start;
my $fault_proxy = Yezzey::FaultProxy->start($store);
my $node        = create_node('main', store => $fault_proxy, conf => q{
    yezzey.cache_size = 0
    yezzey.gc_retention = 0
    yezzey.multipart_threshold = 5MB});
my $expected_checksum = create_random_table($node, 'random_rows', 2);
my $scan_query        = make_checksum_query('random_rows');
my $start_times       = $node->run_sql('SELECT pg_postmaster_start_time(), stats_reset FROM pg_stat_wal');
my ($object_key) = get_object_keys($node, 'random_rows');

$node->run_sql('CREATE TABLE local_table USING ao_column AS ' . make_random_rows_query(2));

# Calls $inject_fault and then $check, and tests that the fault was triggered.
sub check_with_fault
{
    my ($name, $inject_fault, $check) = @_;

    $fault_proxy->reset_state;
    $inject_fault->();
    $check->($name);
    ok($fault_proxy->get_counter('faults'), "$name: the fault was triggered");
    $fault_proxy->reset_state;
    return;
}

sub check_scan_result { return is($node->run_sql($scan_query), $expected_checksum, "$_[0]: the checksum is correct") }

# Returns a check for check_with_fault() that writes $megabytes and reads them back.
sub make_write_check
{
    my ($megabytes) = @_;

    return sub {
        my $expected = create_random_table($node, 'written', $megabytes);
        is($node->run_sql(make_checksum_query('written') . '; DROP TABLE written'), $expected,
            "$_[0]: the rows are stored");
    };
}

# Returns a check for check_with_fault() that expects a scan to fail with $sqlstate and the pattern $cause.
sub make_error_check
{
    my ($sqlstate, $cause) = @_;

    return sub {
        like($node->get_sql_error($scan_query),
            qr/ERROR:  $sqlstate: .*"\Q$object_key\E" of table "random_rows".*$cause.*HINT/s,
            "$_[0]: the error names table, object and cause");
    };
}

# Waits until a statement waits for the store, and its request has triggered a fault.
sub wait_for_blocked_request
{
    $node->poll_query_until('postgres', "SELECT count(*) > 0 FROM pg_stat_activity
        WHERE wait_event_type = 'Extension' AND state = 'active' AND query ~ 'random_rows|written'")
      or die 'the statement never waited';
    return wait_until('the request arrives', sub { $fault_proxy->get_counter('faults') });
}

# ---- Reads ----

my %read_rule = (match => $DATA_READ);

check_with_fault('responses truncated within the headers or the first bytes',
    sub { $fault_proxy->inject_fault('truncate_response', %read_rule, step => 13, times => 70, every => 2) },
    sub {
        my $query_count = 0;
        while ($fault_proxy->get_counter('faults') < 70 && $query_count < 400) {
            $query_count += 8;
            is($node->run_sql("$scan_query;" x 8), join("\n", ($expected_checksum) x 8), $_[0]);
        }
    });
check_with_fault('every response is truncated',
    sub { $fault_proxy->inject_fault('truncate_response', %read_rule, amount => 100_000, times => -1) },
    \&check_scan_result);
check_with_fault('a stall before the response', sub { $fault_proxy->inject_fault('stall', %read_rule) },
    \&check_scan_result);
check_with_fault('a stall within the response', sub { $fault_proxy->inject_fault('stall', %read_rule, amount => 5000) },
    \&check_scan_result);
check_with_fault('HTTP 500', sub { $fault_proxy->inject_error(500, 'InternalError', %read_rule, times => 4) },
    \&check_scan_result);
check_with_fault('HTTP 503', sub { $fault_proxy->inject_response(503, '<html>busy</html>', %read_rule, times => 4) },
    \&check_scan_result);
check_with_fault('an error document with HTTP 200',
    sub { $fault_proxy->inject_error(200, 'InternalError', %read_rule, times => 2) }, \&check_scan_result);
check_with_fault('Range is ignored', sub { $fault_proxy->inject_fault('ignore_range', %read_rule, times => -1) },
    \&check_scan_result);
check_with_fault('a bit flips in transit', sub { $fault_proxy->inject_fault('flip_bit', %read_rule, amount => 20_000) },
    \&check_scan_result);
check_with_fault('a bit flips in every response',
    sub { $fault_proxy->inject_fault('flip_bit', %read_rule, amount => 20, times => -1) },
    make_error_check('XX001', 'authentication'));

my $original_bytes = $store->get_object($object_key);
create_random_table($node, 'other', 2);
for my $case (
    [ 'a bit flipped in the store', sub { $store->flip_bit($object_key) }, 'authentication' ],
    [ 'swapped objects', sub { $store->put_object($object_key, $store->get_object((get_object_keys($node, 'other'))[0])) }, 'authentication' ],
    [ 'a short object', sub { $store->put_object($object_key, substr $original_bytes, 0, -1) }, 'bytes instead of' ],
    [ 'a missing object', sub { $store->delete_object($object_key) }, 'NoSuchKey' ])
{
    $case->[1]->();
    make_error_check('XX001', $case->[2])->($case->[0]);
    $store->put_object($object_key, $original_bytes);
}
check_scan_result('a restored object');

# ---- Writes ----

my %part_rule     = (match => '^PUT [^ ]*partNumber');
my %complete_rule = (match => '^POST [^ ]*uploadId');

check_with_fault('a truncated upload',
    sub { $fault_proxy->inject_fault('truncate_request', match => $DATA_PUT, amount => 90_000) }, make_write_check(1));
check_with_fault('a dropped response to a PUT', sub { $fault_proxy->inject_fault('drop_response', match => $DATA_PUT) },
    make_write_check(1));
check_with_fault('no conditional writes',
    sub { $fault_proxy->inject_error(501, 'NotImplemented', match => "$DATA_PUT.*If-None-Match", times => -1) },
    make_write_check(1));
check_with_fault(
    'a multipart upload that fails once at each step',
    sub {
        $fault_proxy->inject_error(500, 'InternalError', match => '^POST [^ ]*uploads');
        $fault_proxy->inject_fault('truncate_request', %part_rule, amount => 200_000);
        $fault_proxy->inject_error(200, 'InternalError', %complete_rule);
        $fault_proxy->inject_fault('drop_response', %complete_rule);
    },
    sub { make_write_check(6)->(@_); is($fault_proxy->get_counter('faults'), 4, 'all four faults were triggered') });
is(scalar $store->list_uploads, 0, 'no unfinished upload is left');

check_with_fault('a canceled upload', sub { $fault_proxy->inject_fault('stall', %part_rule, times => -1) }, sub {
    my $wait_for_output = start_sql($node,
        'CREATE TABLE written USING ao_column WITH (offload_policy = remote_always) AS '
        . make_random_rows_query(6));

    wait_for_blocked_request();
    is(scalar $store->list_uploads, 1, 'a multipart upload is in progress');
    $node->run_sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query ~ '^CREATE TABLE written'");
    like($wait_for_output->(), qr/canceling statement/, 'the uploading statement can be canceled');
    wait_until('the multipart upload is aborted', sub { !$store->list_uploads });
});
check_with_fault('a store that drops the upload', sub { $fault_proxy->inject_error(404, 'NoSuchUpload', %part_rule) },
    make_write_check(6));

# ---- Listings ----

# Returns a listing of @keys, which is truncated if $next_token is not empty.
sub make_listing_page
{
    my ($next_token, @keys) = @_;
    return '<ListBucketResult>' . join('', map { "<Contents><Key>$_</Key><Size>1</Size></Contents>" } @keys)
      . ($next_token ? "<IsTruncated>true</IsTruncated><NextContinuationToken>$next_token</NextContinuationToken>" : '')
      . '</ListBucketResult>';
}

my @unreferenced_keys = map { $object_key =~ s/\w{4}(?=\.\w+$)/$_/r } qw(dead beef);
check_with_fault(
    'short and empty pages',
    sub {
        $fault_proxy->inject_response(200, make_listing_page('', $unreferenced_keys[1]), match => 'token=third',
            times => -1);
        $fault_proxy->inject_response(200, make_listing_page('third', $unreferenced_keys[0]), match => 'token=second',
            times => -1);
        $fault_proxy->inject_response(200, make_listing_page('second'),
            match => 'max-keys=1000&prefix=main%2F(%2F|[0-9a-f]{16}| )', times => -1);
    },
    sub {
        my $garbage = $node->run_sql('SELECT path FROM yezzey_vacuum_garbage()');
        like($garbage, qr/\Q$_/, 'a later page is read') for @unreferenced_keys;
    });
check_with_fault('an empty listing',
    sub { $fault_proxy->inject_response(200, make_listing_page(''), match => 'list-type', times => -1) },
    sub { $node->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)'); check_scan_result(@_) });

# ---- Clocks ----

check_with_fault(
    'clock skew',
    sub {
        my ($weekday, $month, $day, $time, $year) = split ' ', gmtime(time + 600);
        $fault_proxy->inject_error(403, 'RequestTimeTooSkewed', %read_rule,
            headers => ["Date: $weekday, $day $month $year $time GMT"]);
    },
    sub {
        check_scan_result(@_);
        my ($signing_time) = ($fault_proxy->get_requests)[-1] =~ /x-amz-date: (\w+)/;
        is($node->run_sql("SELECT '$signing_time'::timestamptz - now() BETWEEN '8 min' AND '11 min'"), 't',
            "requests are signed with the store's time");
    });

# ---- Process failures ----

for my $component ('the proxy', 'the store') {
    for my $operation ([ $DATA_READ, $scan_query, $expected_checksum ],
        [ $DATA_PUT, 'CREATE TABLE written USING ao_column WITH (offload_policy = remote_always) AS '
              . make_random_rows_query(2) . ';' . make_checksum_query('written') . '; DROP TABLE written', $expected_checksum ])
    {
        my ($match, $sql, $expected) = @$operation;
        my $proxy_pid = get_io_stat($node, 'proxy_pid');

        $fault_proxy->reset_state;
        $fault_proxy->inject_fault('truncate_response', match => $match, amount => 50, times => -1);
        my $wait_for_output = start_sql($node, $sql);
        wait_for_blocked_request();
        $component eq 'the store' ? $store->stop : kill 'KILL', $proxy_pid;
        $fault_proxy->reset_state;
        is($node->run_sql(make_checksum_query('local_table')), $expected_checksum,
            "local tables work without $component");
        $store->start if $component eq 'the store';
        is($wait_for_output->(), $expected, "a statement succeeds across a restart of $component");
    }
}

check_with_fault('the proxy is killed between the parts of an upload',
    sub { $fault_proxy->inject_fault('stall', %part_rule) }, sub {
    my $wait_for_output = start_sql($node,
        'CREATE TABLE written USING ao_column WITH (offload_policy = remote_always) AS '
        . make_random_rows_query(6));

    wait_for_blocked_request();
    kill 'KILL', get_io_stat($node, 'proxy_pid');
    is($wait_for_output->(), '', 'the next proxy stores the object');
    is(scalar $store->list_uploads, 1, "the first proxy's upload is left unfinished");
    wait_until('the unfinished upload is collected',
        sub { $node->run_sql('SELECT yezzey_vacuum_garbage(true)'); !$store->list_uploads });
    is($node->run_sql("SELECT count(*) FROM yezzey_verify('written'); DROP TABLE written"), 0,
        'collecting the upload does not affect the table');
});

my $proxy_pid = get_io_stat($node, 'proxy_pid');
kill 'STOP', $proxy_pid;
like($node->get_sql_error("SET statement_timeout = 200; $scan_query"), qr/57014/,
    'a stopped proxy does not block statement_timeout');
kill 'CONT', $proxy_pid;

# ---- Timeouts and permanent errors ----

check_with_fault('stalled reads', sub { $fault_proxy->inject_fault('stall', %read_rule, times => -1) }, sub {
    my $elapsed_seconds = measure_seconds(sub { $node->psql('postgres', "SET statement_timeout = 300; $scan_query") });

    cmp_ok($elapsed_seconds, '<', 10, 'statement_timeout ends the wait');
    wait_until('the requests are closed', sub { $fault_proxy->get_counter('running') == 0 });
    is(get_io_stat($node, 'buffer_bytes'), 0, 'a timed-out statement frees its buffers');
});

check_with_fault('stalled writes', sub { $fault_proxy->inject_fault('stall', match => $DATA_PUT, times => -1) }, sub {
    for my $write ('INSERT INTO random_rows SELECT * FROM local_table', "SELECT yezzey_offload_relation('local_table')",
        'CREATE TABLE written USING ao_column WITH (offload_policy = remote_always) AS TABLE local_table',
        "COPY random_rows (n) FROM PROGRAM 'seq 10000'", 'ALTER TABLE random_rows ALTER n TYPE bigint')
    {
        like($node->get_sql_error("SET statement_timeout = 300; $write"), qr/57014/, "statement_timeout ends $write");
    }
});

$node->alter_system('yezzey.retry_timeout' => '500ms', 'yezzey.max_requests' => 1);
check_with_fault('a permanent stall', sub { $fault_proxy->inject_fault('stall', %read_rule, times => -1) },
    make_error_check('58030', '(did not answer|timed out in the queue)'));
check_with_fault('a permanent HTTP 500',
    sub { $fault_proxy->inject_error(500, 'InternalError', %read_rule, times => -1) },
    make_error_check('58030', 'HTTP 500 InternalError'));
check_with_fault('an archived object',
    sub { $fault_proxy->inject_error(403, 'InvalidObjectState', %read_rule, times => -1) },
    make_error_check('55000', 'InvalidObjectState'));
check_with_fault('another region',
    sub { $fault_proxy->inject_response(301, '', %read_rule, times => -1, headers => ['x-amz-bucket-region: eu-north-1']) },
    make_error_check('F0000', 'eu-north-1'));
check_with_fault('an offload that cannot finish',
    sub { $fault_proxy->inject_error(500, 'InternalError', match => $DATA_PUT, times => -1) },
    sub {
        like($node->get_sql_error("SELECT yezzey_offload_relation('local_table')"),
            qr/write object .* of table "local_table"/, $_[0]);
        is($node->run_sql(make_checksum_query('local_table')), $expected_checksum,
            'a failed offload leaves the table unchanged');
    });

is($node->run_sql('SELECT pg_postmaster_start_time(), stats_reset FROM pg_stat_wal'), $start_times,
    'the server never restarted');
done_testing;
