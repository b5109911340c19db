# Tables and conditional writes work on each of the fault proxy's emulations of other stores.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Io;

my $minio = Yezzey::Minio->start;
my $fault_proxy = $minio->fault_proxy;
my $CONTROL_PUT = '^PUT [^ ]*/cas ';
my ($node, $prefix);

# Replaces $node with a node called $name, whose store emulates $profile. %options: scheme, env.
sub start_node
{
    my ($name, $profile, %options) = @_;
    my $scheme = $options{scheme} // 's3';

    $node->stop if $node;
    $fault_proxy->set_profile($profile);
    $fault_proxy->reset_state;
    $prefix = $name;
    $node   = create_node($name, store => $minio, env => $options{env}, conf => qq{
        yezzey.storage_url = '$scheme://yezzey/$prefix'
        yezzey.cache_size = 0
        yezzey.gc_retention = 0
        yezzey.multipart_threshold = 5MB});
    $node->run_sql(q{
        CREATE FUNCTION get_version(text) RETURNS text LANGUAGE c STRICT AS 'test_proxy', 'test_proxy_get_version';
        CREATE FUNCTION put_conditionally(text, text, text) RETURNS bool LANGUAGE c STRICT AS 'test_proxy', 'test_proxy_put'});
    return;
}

sub count_requests { return scalar(my @requests = $fault_proxy->get_requests($_[0])) }

# Writes with one request and in parts, reads, and collects.
sub check_tables
{
    for my $megabytes (1, 6) {
        my $expected = create_random_table($node, "t$megabytes", $megabytes);
        is($node->run_sql(make_checksum_query("t$megabytes")), $expected, "$megabytes MB are written and read");
    }
    my @keys = split /\n/, $node->run_sql(join ' UNION ',
        map { "SELECT external_storage_filepath FROM yezzey_relation_describe_external_storage_structure('t$_')" } 1, 6);
    is(scalar(grep { $minio->list_keys($_) } @keys), 2, 'the tables are stored as two objects');
    $node->run_sql('DROP TABLE t1, t6');
    wait_until('the objects are deleted', sub {
        $node->run_sql('SELECT yezzey_vacuum_garbage(true)');
        !grep { $minio->list_keys($_) } @keys;
    });
    return;
}

# Writes the first argument to the object "cas", if its version is the second ('' if it is absent).
sub put_if_version { return $node->run_sql("SELECT put_conditionally('cas', '$_[0]', '$_[1]')") }
sub get_version { return $node->run_sql(q{SELECT get_version('cas')}) }

# $write_index is the position, among the requests of one put, of the one that the store executes.
sub check_conditional_put
{
    my ($write_index) = @_;

    is(put_if_version('one', ''), 't', 'an absent object is created');
    is(put_if_version('two', ''), 'f', 'creating an existing object fails');

    my $first_version = get_version();
    is(put_if_version('two',   $first_version), 't', 'a put with the current version succeeds');
    is(put_if_version('three', $first_version), 'f', 'a put with an outdated version fails');
    is($minio->get_object("$prefix/cas"), 'two', 'a failed put changes nothing');
    cmp_ok(count_requests(qr/$CONTROL_PUT/), '<=', 7, 'the four puts take at most seven requests');

    $fault_proxy->inject_fault('drop_response', match => $CONTROL_PUT, every => $write_index // 1);
    is(put_if_version('four', get_version()), 't', 'a put whose response is lost succeeds');
    return;
}

# Tests a put whose object is overwritten between its version comparison and its write.
sub check_atomicity
{
    my $version = get_version();

    $fault_proxy->reset_state;
    $fault_proxy->inject_fault('delay', match => '^GET [^ ]*/cas ', amount => 700);
    my $wait_for_output = start_sql($node, "SELECT put_conditionally('cas', 'late', '$version')");
    wait_until('the version is being compared', sub { $fault_proxy->get_counter('faults') });
    $minio->put_object("$prefix/cas", 'concurrent');
    is($wait_for_output->(), 'f', 'a put fails if a concurrent writer comes first');
    is($minio->get_object("$prefix/cas"), 'concurrent', "the concurrent writer's object is kept");
    return;
}

subtest 'AWS' => sub {
    start_node('aws', 'aws');
    check_tables();
    is(count_requests(qr/^PUT .*content-md5/s), 0, 'no checksum is sent unless the store requires one');
    check_conditional_put();
    check_atomicity();

    $fault_proxy->reset_state;
    $fault_proxy->inject_error(404, 'NoSuchUpload', match => '^PUT [^ ]*partNumber', times => -1);
    like($node->get_sql_error('CREATE TABLE t USING ao_column WITH (offload_policy = remote_always) AS ' . make_random_rows_query(6)),
        qr/58030.*NoSuchUpload/s, 'an upload that is always dropped fails');
    is(count_requests(qr/^POST \S*uploads/), 3, 'the upload is attempted three times');
};

subtest 'Object Lock' => sub {
    start_node('locked', 'object_lock');
    check_tables();
    is(count_requests(qr/^PUT (?!.*content-md5)/s), 1, 'only the first upload lacks a checksum');
    check_conditional_put();
};

subtest 'Object Lock without MD5' => sub {
    my $library = $node->run_sql(q{SELECT setting || '/test_no_md5.so' FROM pg_config WHERE name = 'PKGLIBDIR'});

    start_node('fips', 'object_lock', env => { LD_PRELOAD => $library });
    check_tables();
    is(count_requests(qr/content-md5/), 0, 'MD5 is not used');
    ok(count_requests(qr/^POST \S*delete.*x-amz-checksum-sha256/s), 'a batch delete has a SHA-256');
};

subtest 'a policy that requires encryption' => sub {
    start_node('encrypted', 'sse_required');
    like($node->get_sql_error('CREATE TABLE t USING ao_column WITH (offload_policy = remote_always) AS ' . make_random_rows_query(1)),
        qr/28000.*HINT.*yezzey.s3_server_side_encryption/s, 'the error names the setting');
    $node->alter_system('yezzey.s3_server_side_encryption' => 'aes256');
    check_tables();
    $fault_proxy->reset_state;
    $node->alter_system('yezzey.s3_server_side_encryption' => '', 'yezzey.s3_kms_key_id' => 'test-key');
    check_tables();
    ok(count_requests(qr/^POST \S*uploads.*encryption: aws:kms\r.*kms-key-id: test-key/s), 'a key implies aws:kms');
    check_conditional_put();
};

subtest 'Ceph RGW' => sub {
    start_node('ceph', 'ceph');
    check_tables();
    check_conditional_put(2);
    check_atomicity();

    $fault_proxy->reset_state;
    $fault_proxy->inject_error(412, 'PreconditionFailed', match => 'If-Match', times => -1);
    is(put_if_version('five', get_version()), 't', 'a store that fails every If-Match is written to without one');
    is(count_requests(qr/$CONTROL_PUT/), 3, 'both forms of the ETag are tried first');
};

subtest 'Backblaze B2' => sub {
    start_node('b2', 'b2');
    check_tables();
    is(count_requests(qr/^(PUT|POST) (?!\S*control).*If-None-Match/s), 1, 'only the first upload is sent twice');
    check_conditional_put(2);
    is(get_io_stat($node, 'failures'), 0, 'a rejected condition is not counted as a failure');

    my $wait_for_output = start_sql($node, q{SELECT put_conditionally('cas', 'early', get_version('cas'))});
    wait_until('the object is written', sub { $minio->get_object("$prefix/cas") eq 'early' });
    $minio->put_object("$prefix/cas", 'concurrent');
    is($wait_for_output->(), 'f', 'a put that is overwritten at once reports it');
};

subtest 'Cloudflare R2' => sub {
    start_node('r2', 'r2');
    check_tables();
    is(put_if_version('one', ''), 't', 'an object is created');
    is(put_if_version('two', get_version()), 't', 'the object is replaced despite the rate limit');
    cmp_ok(count_requests(qr/$CONTROL_PUT/), '<=', 12, 'rate-limited puts are retried with backoff');
};

subtest 'Google Cloud Storage' => sub {
    start_node('gcs', 'gcs', scheme => 'gs');
    $fault_proxy->inject_fault('drop_response', match => '^PUT .*x-goog-meta-yezzey-token');
    $fault_proxy->inject_fault('drop_response', match => '^POST [^ ]*uploadId');
    check_tables();
    is($fault_proxy->get_counter('faults'), 2, 'both dropped responses were triggered');
    is(count_requests(qr/x-amz-/), 0, "every request is in Google's dialect");
    check_conditional_put();
    like(get_version(), qr/^\d+$/, 'a version is a generation');
    check_atomicity();

    $fault_proxy->reset_state;
    $node->alter_system('yezzey.storage_url' => "s3://yezzey/$prefix");
    $minio->delete_object("$prefix/cas");
    check_conditional_put();
};
done_testing;
