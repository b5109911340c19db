# Runs MinIO on loopback with one bucket, and gives direct access to its objects. port() and
# endpoint() belong to a Yezzey::FaultProxy, which checks every client against AWS's rules.
package Yezzey::Minio;

use strict;
use warnings;

use Digest::SHA 'sha256_hex';
use File::Spec;
use IO::Socket::INET;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Time::HiRes 'sleep';
use Yezzey::FaultProxy;

my @started;

END { local $?; $_->stop for @started }

# As a class method, starts a new server. $options{certs}, a directory with public.crt and
# private.key, enables HTTPS. $options{is_direct} omits the fault proxy, for benchmarks. On a stopped
# server, restarts it with the same port and objects.
sub start
{
    my ($self, %options) = @_;

    unless (ref $self) {
        $self = bless { directory => File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir()) }, $self;
        symlink File::Spec->rel2abs($options{certs}), "$self->{directory}/certs" if $options{certs};
        $self->{scheme} = $options{certs} ? 'https' : 'http';
        $self->{is_direct} = $options{is_direct};
        push @started, $self;
    }
    system_or_bail('start-minio', $self->{directory});
    ($self->{$_}) = slurp_file("$self->{directory}/$_") =~ /(\d+)/ for qw(pid port);
    ($self->{secret}) = slurp_file("$self->{directory}/credentials") =~ /secret_access_key = (\w+)/;
    return $self;
}

# Kills the server with SIGKILL, and waits until its port is closed.
sub stop
{
    my ($self) = @_;
    my $pid = delete $self->{pid} or return;

    kill 'KILL', $pid;
    sleep 0.01 while IO::Socket::INET->new("127.0.0.1:$self->{port}");
    return;
}

sub bucket      { return 'yezzey' }
sub fault_proxy { return $_[0]{fault_proxy} //= Yezzey::FaultProxy->start($_[0]) }
sub port        { return $_[0]{is_direct} ? $_[0]{port} : $_[0]->fault_proxy->port }
sub endpoint    { return "$_[0]{scheme}://127.0.0.1:" . $_[0]->port }

# The server's own port and certificates, for a fault proxy to connect to.
sub server_port           { return $_[0]{port} }
sub certificate_directory { return $_[0]{scheme} eq 'https' ? "$_[0]{directory}/certs" : undef }

# Returns the postgresql.conf lines that store objects under $prefix.
sub make_conf
{
    my ($self, $prefix) = @_;
    return sprintf "yezzey.storage_url = 's3://%s/%s'\nyezzey.s3_endpoint = '%s'\n",
      $self->bucket, $prefix, $self->endpoint;
}

# Returns the root credentials as environment variables.
sub credentials
{
    my ($self) = @_;
    return (AWS_ACCESS_KEY_ID => 'yezzey', AWS_SECRET_ACCESS_KEY => $self->{secret});
}

# Returns temporary credentials, as environment variables, limited by the JSON IAM policy $policy.
sub create_policy_credentials
{
    my ($self, $policy) = @_;
    my $response = $self->send_signed('sts', 'POST', '/',
        'Action=AssumeRole&Version=2011-06-15&DurationSeconds=3600&Policy=' . encode_uri_component($policy));

    return (
        AWS_ACCESS_KEY_ID     => get_xml_values($response, 'AccessKeyId'),
        AWS_SECRET_ACCESS_KEY => get_xml_values($response, 'SecretAccessKey'),
        AWS_SESSION_TOKEN     => get_xml_values($response, 'SessionToken'));
}

# Returns temporary credentials that can only read and list objects.
sub create_read_only_credentials
{
    my ($self) = @_;
    return $self->create_policy_credentials('{"Version": "2012-10-17", "Statement": [{"Effect": "Allow",'
          . '"Action": ["s3:GetObject", "s3:ListBucket"], "Resource": ["arn:aws:s3:::*"]}]}');
}

# Returns a hash reference that maps each key under $prefix to its object's size in bytes.
sub get_object_sizes
{
    my ($self, $prefix) = @_;
    my (%sizes, $token);

    do {
        my $page = $self->send_request('GET', '', '', 'list-type' => 2, prefix => $prefix // '',
            $token ? ('continuation-token' => $token) : ());
        @sizes{ get_xml_values($page, 'Key') } = get_xml_values($page, 'Size');
        ($token) = get_xml_values($page, 'NextContinuationToken');
    } while ($token);
    return \%sizes;
}

# Returns the sorted keys under $prefix, or their count in scalar context.
sub list_keys
{
    my ($self, $prefix) = @_;
    my @keys = sort keys %{ $self->get_object_sizes($prefix) };
    return @keys;
}

# Returns the sorted keys of unfinished multipart uploads, or their count in scalar context.
sub list_uploads
{
    my ($self) = @_;
    my @keys = sort(get_xml_values($self->send_request('GET', '', '', uploads => ''), 'Key'));
    return @keys;
}

# The first argument of each is the key. The second argument of put_object() is the contents.
sub get_object    { return $_[0]->send_request('GET',    $_[1], '') }
sub put_object    { return $_[0]->send_request('PUT',    $_[1], $_[2]) }
sub delete_object { return $_[0]->send_request('DELETE', $_[1], '') }

# Flips one bit in byte $offset of the object $key. The default is the middle byte.
sub flip_bit
{
    my ($self, $key, $offset) = @_;
    my $bytes = $self->get_object($key);

    substr($bytes, $offset // length($bytes) / 2, 1) ^= "\x01";
    return $self->put_object($key, $bytes);
}

# Sends $method with $body and the parameters %query for $key, or for the bucket if $key is empty.
# Returns the response body, and dies on an error status.
sub send_request
{
    my ($self, $method, $key, $body, %query) = @_;
    my $path  = join '/', '', $self->bucket, map { encode_uri_component($_) } split m{/}, $key;
    my $query = join '&', map { "$_=" . encode_uri_component($query{$_}) } sort keys %query;

    return $self->send_signed('s3', $method, $query ? "$path?$query" : $path, $body);
}

# Sends a request for $target, signed for $service, directly to the server. Returns the response body.
sub send_signed
{
    my ($self, $service, $method, $target, $body) = @_;
    my @curl = (
        qw(curl --silent --show-error --fail-with-body --insecure --request), $method,
        '--aws-sigv4', "aws:amz:us-east-1:$service", '--user', "yezzey:$self->{secret}",
        '--header', 'x-amz-content-sha256: ' . sha256_hex($body),
        $method =~ /^P/ ? ('--data-binary', '@-') : (), "$self->{scheme}://127.0.0.1:$self->{port}$target");
    my ($response, $error);

    IPC::Run::run(\@curl, \$body, \$response, \$error) or die "$method $target: $error$response";
    return $response;
}

sub encode_uri_component
{
    my ($text) = @_;
    return $text =~ s/([^A-Za-z0-9._~-])/sprintf '%%%02X', ord $1/ger;
}

# Returns the text of each element called $name in $xml.
sub get_xml_values
{
    my ($xml, $name) = @_;
    return $xml =~ m{<$name>([^<]*)</$name>}g;
}

1;
