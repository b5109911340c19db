# Runs SeaweedFS on loopback, with the interface of Yezzey::Minio.
package Yezzey::Seaweed;

use strict;
use warnings;

use parent 'Yezzey::Minio';
use File::Spec;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Yezzey;

my @started;

END { local $?; $_->stop for @started }

# As a class method, starts a new server; on a stopped server, restarts it. Startup takes several
# seconds: if $options{wait} is 0, the caller must call wait_until_ready() before using it.
sub start
{
    my ($self, %options) = @_;

    $self = $self->new unless ref $self;
    $self->{pid} = fork // die $!;
    unless ($self->{pid}) {
        chdir $self->{directory};
        exec qw(weed -logdir=. server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
          -master.raftHashicorp -master.electionTimeout=1s -master.volumeSizeLimitMB=64 -volume.max=32
          -volume.minFreeSpace=0 -filer.localSocket=filer.sock -s3 -s3.config=s3.json -s3.port.iceberg=0
          -s3.localSocket=s3.sock), map { "-$_=$self->{ports}{$_}" } keys %{ $self->{ports} }
          or die "could not run weed: $!";
    }
    $self->wait_until_ready if $options{wait} // 1;
    return $self;
}

# Allocates the ports and the directory of a new server, without starting it.
sub new
{
    my ($class) = @_;
    my %ports = map { $_ => PostgreSQL::Test::Cluster::get_free_port() }
      map { ("$_.port", "$_.port.grpc") } qw(master volume filer s3);
    my $self = bless {
        directory => File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir()),
        scheme => 'http', secret => 'seaweed-secret', ports => \%ports, port => $ports{'s3.port'}
    }, $class;

    append_to_file("$self->{directory}/s3.json", qq({"identities": [{"name": "yezzey", "actions": ["Admin"],
        "credentials": [{"accessKey": "yezzey", "secretKey": "$self->{secret}"}]}]}));
    push @started, $self;
    return $self;
}

# Returns once the bucket exists and accepts an object.
sub wait_until_ready
{
    my ($self) = @_;

    return wait_until('SeaweedFS accepts objects', sub {
        eval { $self->send_request('PUT', '', '') };
        return eval { $self->put_object('ready', 'x' x 100_000); 1 };
    });
}

1;
