# The fault proxy rejects what AWS rejects, although the MinIO behind it is more lenient. The client is curl.
use strict;
use warnings;

use Digest::MD5 'md5_base64';
use Digest::SHA 'sha256_hex';
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;

my $minio       = Yezzey::Minio->start;
my %credentials = $minio->credentials;

# Returns the status and the body of the response.
sub send_request
{
    my ($method, $target, $body, @options) = @_;
    my ($output) = run_command([
        qw(curl --silent --noproxy * --write-out), ' %{http_code}', '--request', $method,
        $body eq '' ? () : ('--data-binary', $body), @options, $minio->endpoint . "/yezzey$target" ]);

    return $output =~ s/(.*) ?(\d{3})\z/$2 $1/sr;
}

# Sends a request with @headers, signed in $dialect: 'amz' or 'goog'.
sub send_signed
{
    my ($dialect, $method, $target, $body, @headers) = @_;
    my $scheme = $dialect eq 'amz' ? 'aws:amz:us-east-1:s3' : 'goog:goog:auto:storage';

    return send_request($method, $target, $body, '--aws-sigv4', $scheme,
        '--user', "$credentials{AWS_ACCESS_KEY_ID}:$credentials{AWS_SECRET_ACCESS_KEY}",
        map { ('--header', $_) } "x-$dialect-content-sha256: " . sha256_hex($body), @headers);
}

sub make_delete_body { return '<Delete>' . '<Object><Key>k</Key></Object>' x $_[0] . '</Delete>' }
sub make_md5_header   { return 'Content-MD5: ' . md5_base64($_[0]) . '==' }

like(send_signed('amz', 'POST', '?delete=', make_delete_body(1), make_md5_header(make_delete_body(1))), qr/^200/,
    'a valid batch delete succeeds');
is(scalar(my @none = $minio->fault_proxy->take_violations), 0, 'a valid batch delete records no violation');

for my $case (
    [ 'a batch without a checksum', qr/^400.*Content-MD5/, 'POST', '?delete=', make_delete_body(1) ],
    [ '1,001 keys', qr/^400.*MalformedXML/, 'POST', '?delete=', make_delete_body(1001),
        make_md5_header(make_delete_body(1001)) ],
    [ 'an ETag in If-None-Match', qr/^501/, 'PUT', '/k', 'x', 'If-None-Match: "a"' ],
    [ 'a condition on a part', qr/^501/, 'PUT', '/k?partNumber=1&uploadId=u', 'x', 'If-None-Match: *' ],
    [ 'part 0', qr/^400.*Part number/, 'PUT', '/k?partNumber=0&uploadId=u', 'x' ],
    [ 'an unannounced checksum', qr/^400.*mismatch/, 'PUT', '/k?partNumber=1&uploadId=u', 'x',
        'x-amz-checksum-sha256: a' ],
    [ 'an upload without parts', qr/^400.*MalformedXML/, 'POST', '/k?uploadId=u', '<CompleteMultipartUpload/>' ],
    [ 'encryption on a GET', qr/^400.*InvalidArgument/, 'GET', '/k', '', 'x-amz-server-side-encryption: AES256' ],
    [ 'a KMS key alone', qr/^400.*aws:kms/, 'PUT', '/k', 'x', 'x-amz-server-side-encryption-aws-kms-key-id: a' ],
    [ 'two ranges', qr/^501/, 'GET', '/k', '', 'Range: bytes=0-1,3-4' ])
{
    my ($name, $expected, @request) = @$case;

    like(send_signed('amz', @request), $expected, "$name is rejected");
    is(scalar(my @violations = $minio->fault_proxy->take_violations), 1, "$name is a violation");
}

my $unsigned_md5_script = q{
    my $minio = Yezzey::Minio->start;
    system qw(curl --silent --noproxy * --data-binary x --header), 'Content-MD5: a', '--header',
      'Authorization: AWS4-HMAC-SHA256 SignedHeaders=host', $minio->endpoint . '/yezzey?delete';
};
mkdir 'child' or die $!;
command_checks_all([ 'env', '-C', 'child', 'TESTDIR=.', $^X, '-MYezzey', '-e', $unsigned_md5_script ], 1, [],
    [qr/HeadersNotSigned/],
    'a test that sends an unsigned Content-MD5 fails');

$minio->fault_proxy->set_profile('gcs');
like(send_signed('goog', 'PUT', '/g', 'x', 'x-goog-if-generation-match: 0'), qr/^200/,
    "the gcs profile accepts curl's signature");
like(send_signed('goog', 'PUT', '/g', 'y', 'x-goog-if-generation-match: 0'), qr/^412/,
    'the gcs profile checks generations');
like(send_signed('goog', 'PUT', '/g', 'z', 'If-None-Match: *'), qr/^200/, 'the gcs profile ignores ETag conditions');
like(send_signed('amz', 'PUT', '/g', 'x', 'x-goog-if-generation-match: 0'), qr/^400.*ExcessHeaderValues/,
    'the gcs profile rejects mixed x-amz and x-goog headers');
is(scalar(my @violations = $minio->fault_proxy->take_violations), 1, 'mixing header dialects is a violation');
$credentials{AWS_SECRET_ACCESS_KEY} = 'mistyped';
like(send_signed('goog', 'GET', '/g', ''), qr/^403.*SignatureDoesNotMatch/, 'a wrong key is rejected');
done_testing;
