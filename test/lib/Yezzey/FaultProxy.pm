# Controls test/fault_proxy, an HTTP proxy that adds latency and faults between a node and its store.
# Pass it to create_node() as `store`. It checks every request against AWS's documented rules: a
# violation receives AWS's error response, and fails the test.
#
#   my $fault_proxy = Yezzey::FaultProxy->start($minio, delay_ms => 30, rate => 50 * 1024 * 1024);
#   $fault_proxy->inject_fault('truncate_response', match => '^GET ', amount => 1000, times => 3);
package Yezzey::FaultProxy;

use strict;
use warnings;

use HTTP::Tiny;
use IPC::Open2;
use Test::More ();

# Holds the standard input of each proxy open. A proxy exits when that closes at the end of the test.
my @started;

END {
    my @violations = do { local $?; map { $_->take_violations } grep { $_->{owner_pid} == $$ } @started };

    Test::More::diag("a request violated the store's rules: $_") for @violations;
    $? ||= 1 if @violations;
}

# Starts a proxy for $store. If $store is undef, the proxy serves only injected responses. %options:
#   delay_ms  the latency added to each response
#   rate      the bandwidth limit in bytes per second, per direction and connection
sub start
{
    my ($class, $store, %options) = @_;
    my @certificates = $store ? $store->certificate_directory // () : ();

    open2(my $output, my $input, 'fault_proxy', $store ? $store->server_port : 0, $options{delay_ms} // 0,
        $options{rate} // 0, @certificates);
    my ($port) = (<$output> // '') =~ /(\d+)/ or die 'the fault proxy did not start';
    my $self = bless {
        store => $store, port => $port, input => $input, owner_pid => $$,
        scheme => @certificates ? 'https' : 'http'
    }, $class;

    push @started, $self;
    return $self;
}

sub port                  { return $_[0]{port} }
sub server_port           { return $_[0]{port} }
sub certificate_directory { return $_[0]{store}->certificate_directory }

sub endpoint    { return "$_[0]{scheme}://127.0.0.1:$_[0]{port}" }
sub bucket      { return $_[0]{store}->bucket }
sub credentials { return $_[0]{store}->credentials }

# Returns the postgresql.conf lines that store objects under $prefix, through this proxy.
sub make_conf
{
    my ($self, $prefix) = @_;
    return $self->{store}->make_conf($prefix) . "yezzey.s3_endpoint = '${\ $self->endpoint}'\n";
}

# Emulates the store profile $name until the next call:
#   aws           the default
#   object_lock   AWS with a default retention period: an upload needs a checksum
#   sse_required  AWS with a bucket policy that denies uploads without x-amz-server-side-encryption
#   ceph          a quoted ETag in the If-Match of a PUT never matches
#   b2            conditional writes get 501
#   r2            a second write to a key within a second gets 429
#   gcs           takes gs:// requests, ignores ETag conditions on writes, and has no batch delete
sub set_profile
{
    my ($self, $name) = @_;
    my %credentials = $self->credentials;

    $self->send_command('profile', "$name $credentials{AWS_SECRET_ACCESS_KEY}") eq 'ok'
      or die "the fault proxy has no profile $name";
    return;
}

# Returns and clears the recorded rule violations, so that they do not fail the test.
sub take_violations { return split /\n/, $_[0]->send_command('violations') }

# Adds a fault rule. The first unexhausted rule that matches a request applies. $action is one of:
#   delay              delays the response by `amount` milliseconds
#   truncate_response  closes the connection after `amount` bytes of the response, headers included
#   stall              stops sending after `amount` bytes of the response, headers included
#   truncate_request   closes the connection after `amount` bytes of the request
#   flip_bit           flips a bit in byte `amount` of the response body
#   drop_response      forwards the request, and closes the connection without responding
#   ignore_range       removes the Range header
#   pass               forwards the request, which exempts it from later rules
# %options:
#   amount  the parameter of $action; 0 by default
#   match   a POSIX extended regular expression for the headers and a small body; any by default
#   times   how often the rule applies; 1 by default, -1 for no limit
#   every   n applies the rule to every nth match only
#   step    the increment of `amount` after each application
sub inject_fault
{
    my ($self, $action, %options) = @_;
    my $rule = sprintf "%s %d %d %d %d\n%s\n%s", $action, $options{amount} // 0, $options{step} // 0,
      $options{times} // 1, $options{every} // 1, $options{match} // '.', $options{response} // '';

    $self->send_command('rule', $rule) eq 'ok' or die "the fault proxy rejected the rule $rule";
    return;
}

# Adds a rule that responds with $status and $body after `amount` milliseconds, without contacting
# the store. %options are those of inject_fault(), and `headers`, a list of header lines.
sub inject_response
{
    my ($self, $status, $body, %options) = @_;
    my $response_text = join "\r\n", "HTTP/1.1 $status Injected", 'Content-Length: ' . length $body,
      @{ $options{headers} // [] }, '', $body;

    return $self->inject_fault('respond', %options, response => $response_text);
}

# Like inject_response(), with an S3 error document for $code. $options{message} is its message.
sub inject_error
{
    my ($self, $status, $code, %options) = @_;
    my $message = $options{message} // 'injected';

    return $self->inject_response($status, "<Error><Code>$code</Code><Message>$message</Message></Error>", %options);
}

# Removes all rules, zeroes the counters, and clears the request log.
sub reset_state { return $_[0]->send_command('reset') }

# Returns the counter $name: requests, faults (rule applications), running (requests in progress),
# or peak (the maximum of running).
sub get_counter
{
    my ($self, $name) = @_;
    my %counts = split ' ', $self->send_command('counts');
    return $counts{$name};
}

# Returns the headers and small bodies of the requests since reset_state() that match $pattern.
sub get_requests
{
    my ($self, $pattern) = @_;
    return grep { $_ =~ ($pattern // qr/./) } split /\f(?=[A-Z]+ \/|\z)/, $self->send_command('record');
}

# Sends the control request $command with $body to the proxy, and returns the response body.
sub send_command
{
    my ($self, $command, $body) = @_;
    my $response = HTTP::Tiny->new(keep_alive => 0, no_proxy => '127.0.0.1')
      ->post("http://127.0.0.1:$self->{port}/_fault_proxy/$command", { content => $body // '' });

    $response->{success} or die "the fault proxy failed: $response->{content}";
    return $response->{content};
}

1;
