# Every S3 operation on a second server implementation and over HTTPS, and the errors of a misconfigured store.
use strict;
use warnings;

use File::Spec;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Io;
use Yezzey::FaultProxy;
use Yezzey::Seaweed;

my $SETTINGS = q{
    yezzey.cache_size = 0
    yezzey.gc_retention = 0
    yezzey.multipart_chunksize = 5MB
    yezzey.multipart_threshold = 5MB
};

sub list_data_keys { return grep { !m{/control/} } $_[0]->list_keys($_[1]) }

# Tests writing, reading, loading, offloading and collection on $node, under $prefix in $store.
sub check_round_trip
{
    my ($name, $node, $store, $prefix) = @_;

    for my $megabytes (1, 6) {
        my $expected_checksum = create_random_table($node, "t$megabytes", $megabytes);
        is($node->run_sql(make_checksum_query("t$megabytes")), $expected_checksum,
            "$name: $megabytes MB are written and read");
        is($node->run_sql("SELECT count(*) FROM yezzey_verify('t$megabytes')"), 0,
            "$name: $megabytes MB pass yezzey_verify");
        $node->run_sql("SELECT yezzey_load_relation('t$megabytes'); SELECT yezzey_offload_relation('t$megabytes')");
        is($node->run_sql(make_checksum_query("t$megabytes")), $expected_checksum,
            "$name: $megabytes MB survive a load and an offload");
    }
    $node->run_sql('DROP TABLE t6');
    wait_until('the garbage is gone', sub {
        $node->run_sql('SELECT yezzey_set_backup_horizon(pg_current_wal_lsn()); SELECT yezzey_vacuum_garbage(true)');
        list_data_keys($store, $prefix) == 1;
    });
    is($node->run_sql('SELECT count(c1) FROM t1'), 16384, "$name: only garbage is listed and deleted");
    return;
}

# Creates a key and a certificate in $directory: for the subject alternative name $name, signed by the
# CA in the directory $authority, or without those a CA certificate. Returns $directory.
sub create_certificate
{
    my ($directory, $authority, $name) = @_;

    system_or_bail(qw(openssl req -x509 -noenc -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256),
        -keyout => "$directory/private.key", -out => "$directory/public.crt",
        -subj => $authority ? '/CN=store' : '/CN=authority',
        $authority
        ? (-CA => "$authority/public.crt", -CAkey => "$authority/private.key", -addext => "subjectAltName=$name")
        : ());
    return $directory;
}

sub create_directory { return File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir()) }

my $seaweed   = Yezzey::Seaweed->start(wait => 0);
my $authority = create_certificate(create_directory());
my $minio     = Yezzey::Minio->start(certs => create_certificate(create_directory(), $authority, 'IP:127.0.0.1'));
my $node      = create_node('tls', store => $minio, prefix => 'a b+c/=d',
    conf => "$SETTINGS yezzey.s3_ca_file = '$authority/public.crt'");

check_round_trip('MinIO over HTTPS', $node, $minio, 'a b+c/');

$node->run_sql('CREATE TABLE local_table USING ao_column AS ' . make_random_rows_query(1));
for my $case (
    [ s3_ca_file => '', qr/08001.*certificate.*s3_ca_file/s, 'an unknown authority' ],
    [ s3_ca_file => create_certificate(create_directory()) . '/public.crt', qr/08001.*certificate/s,
        'another authority' ],
    [ s3_ca_file => "$authority/absent", qr/08001.*absent/s, 'a missing CA file' ],
    [ s3_endpoint => 'https://localhost:' . $minio->port, qr/08001.*localhost/s, 'a certificate for another name' ],
    [ s3_endpoint => '127.0.0.1:' . $minio->port, qr/55000.*does not begin with https/s, 'no scheme' ],
    [ storage_url => 's3://absent/x', qr/58P01.*NoSuchBucket.*Create the bucket/s, 'a missing bucket' ],
    [ storage_url => 'bucket/x', qr/55000.*does not begin with s3/s, 'a malformed URL' ],
    [ storage_url => '', qr/55000.*storage_url is not set/s, 'no URL' ],
    [ storage_class => 'deep_archive', qr/55000.*without a restore/s, 'an archive class' ],
    [ storage_class => 'nonsense', qr/InvalidStorageClass/, 'an unknown class' ])
{
    my ($name, $value, $error, $description) = @$case;
    my $previous_value = $node->run_sql("SHOW yezzey.$name");

    $node->alter_system("yezzey.$name" => $value);
    like($node->get_sql_error("SELECT yezzey_offload_relation('local_table')"), $error, "$description is rejected");
    $node->alter_system("yezzey.$name" => $previous_value);
}
is($node->run_sql("SELECT count(c1), (SELECT sum(external_bytes) FROM yezzey_offload_relation_status('local_table')) FROM local_table"),
    '16384|0', 'the failed offloads leave the table unchanged');
$node->stop;
$minio->stop;

$node = create_node('directory', init => [ allows_streaming => 1 ]);
my $mount_point = create_directory() . '/mount';
$node->alter_system('yezzey.storage_url' => "file://$mount_point/lake");
create_random_table($node, 'mounted', 1);
rename $mount_point, "$mount_point.unmounted";
$node->restart;
like($node->get_sql_error('INSERT INTO mounted ' . make_random_rows_query(1)), qr/58P01.*mounted\?/s,
    'a store directory is created on first use, but not recreated after it disappears');
mkdir $_ or die $! for $mount_point, "$mount_point/lake";
like($node->get_sql_error('INSERT INTO mounted ' . make_random_rows_query(1)), qr/58P01.*is empty now/s,
    'an empty mount point is rejected');

my $restored = create_node_from_backup('restored', $node, init => []);
like($restored->get_sql_error('INSERT INTO mounted ' . make_random_rows_query(1)), qr/58P01.*is empty now/s,
    'a restored backup rejects an empty mount point too');
$restored->stop;
is(scalar(my @written = glob "$mount_point/lake/*"), 0, 'nothing is written to the empty mount point');
append_to_file("$mount_point/lake/keep", '');
is($node->get_sql_error('TRUNCATE mounted; INSERT INTO mounted ' . make_random_rows_query(1)), '',
    'the directory is accepted once it contains a file');
$node->stop;

$seaweed->wait_until_ready;
my $fault_proxy = Yezzey::FaultProxy->start($seaweed);

$node = create_node('weed', store => $fault_proxy, conf => $SETTINGS);
$fault_proxy->inject_fault('drop_response', match => '^POST [^ ]*uploadId');
$fault_proxy->inject_fault('drop_response', match => $DATA_PUT);
$fault_proxy->inject_fault('truncate_response', match => $DATA_READ, amount => 30_000, times => 3);
check_round_trip('SeaweedFS', $node, $seaweed, 'weed/');
cmp_ok($fault_proxy->get_counter('faults'), '==', 5, 'all dropped and truncated responses were triggered');

$fault_proxy->reset_state;
$fault_proxy->inject_error(501, 'NotImplemented', match => '^POST [^ ]*delete', times => -1);
$node->run_sql('DROP TABLE t1');
wait_until('the last object is gone', sub {
    $node->run_sql('SELECT yezzey_set_backup_horizon(pg_current_wal_lsn()); SELECT yezzey_vacuum_garbage(true)');
    !list_data_keys($seaweed, 'weed/');
});
ok(scalar $fault_proxy->get_requests(qr/^DELETE /), 'a store without batch deletes gets single DELETE requests');
done_testing;
