# Configuration errors are reported with their cause and a hint, and leave the table unchanged.
use strict;
use warnings;

use Test::More;
use Yezzey;

my $minio       = Yezzey::Minio->start;
my $node        = create_node('main', store => $minio, start => 0, conf => "yezzey.retry_timeout = '1s'");
my $url         = 's3://' . $minio->bucket . '/main';
my $state_query = q{SELECT policy, objects, local_bytes, pg_relation_filenode('t'), (SELECT sum(k) FROM t) FROM yezzey.tables};

sub restart_with_libraries
{
    my ($libraries) = @_;

    $node->stop;
    $node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
    return $node->start;
}

my $preload_error = qr/55000: yezzey must be loaded through shared_preload_libraries.*HINT: .*restart/s;
restart_with_libraries('');
like($node->get_sql_error('CREATE EXTENSION yezzey'), $preload_error,
    'CREATE EXTENSION fails without the preloaded library');
restart_with_libraries('yezzey');
like($node->get_sql_error('CREATE TABLE t (k int) WITH (appendonly = true)'), qr/HINT: +Run CREATE EXTENSION yezzey/,
    'CREATE TABLE fails without the extension');

$node->run_sql('CREATE EXTENSION yezzey; CREATE TABLE t USING ao_column AS SELECT generate_series(1, 5000) AS k');
my $expected_state = $node->run_sql($state_query);
restart_with_libraries('');
like($node->get_sql_error('INSERT INTO t VALUES (1)'), $preload_error, 'INSERT fails without the preloaded library');
restart_with_libraries('yezzey');

# Tests that an offload and a direct write both fail with $message, and that t is unchanged.
sub check_offload_fails
{
    my ($message, $name) = @_;

    like($node->get_sql_error(q{SELECT yezzey_define_offload_policy('public', 't')}), $message, $name);
    like($node->get_sql_error('CREATE TABLE u USING ao_row WITH (offload_policy = remote_always) AS TABLE t'), $message,
        "$name, when writing directly to the store");
    return is($node->run_sql($state_query), $expected_state, "$name: the table is unchanged");
}

for my $case (
    [ '',                          qr/not configured.*HINT: +Set yezzey.storage_url/s ],
    [ 'yezzey/main',               qr/not configured correctly.*HINT: +Set yezzey.storage_url/s ],
    [ 's3://',                     qr/not configured correctly.*HINT: +Set yezzey.storage_url/s ],
    [ 'file://relative',           qr/not configured correctly.*HINT: +Set yezzey.storage_url/s ],
    [ 's3://no-such-bucket/main',  qr/HINT: +Create the bucket/ ]) {
    $node->alter_system('yezzey.storage_url' => $case->[0]);
    check_offload_fails($case->[1], "storage URL '$case->[0]'");
}

$node->alter_system('yezzey.storage_url' => $url);
$node->alter_system('yezzey.s3_endpoint' => $minio->endpoint . '/' . $minio->bucket);
check_offload_fails(qr/55000: .*s3_endpoint must not name the bucket/s, 'the bucket in the endpoint');
$node->alter_system('yezzey.s3_endpoint' => $minio->endpoint =~ s/^http/https/r);
check_offload_fails(qr{without TLS needs an http:// endpoint}, 'https for a store without TLS');

$node->alter_system('yezzey.s3_endpoint' => $minio->endpoint);
$node->set_env(AWS_SECRET_ACCESS_KEY => 'not the secret');
$node->restart;
check_offload_fails(qr/28000: .*HINT: .*credentials/s, 'wrong credentials');

$node->set_env($minio->credentials);
$node->restart;
$node->run_sql(q{SELECT yezzey_define_offload_policy('public', 't')});
like($node->run_sql($state_query), qr/^remote_always\|1\|0\|\d+\|12502500$/,
    'the offload succeeds with a correct configuration');

like($node->get_sql_error(q{CREATE TABLE plain (at date); SELECT yezzey_set_tiering_policy('plain', '1 day')}),
    qr/is not partitioned by range/, 'the error about tiering a plain heap table names its partitioning');

done_testing;
