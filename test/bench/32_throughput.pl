# Cold scan throughput compared with plain ranged GETs of the same objects, and with delayed responses.
use strict;
use warnings;

use List::Util qw(min sum);
use PostgreSQL::Test::Utils;
use Yezzey::Bench;
use Yezzey::Io;

my $RANGE_BYTES = 4 * 2**20;
my $node        = get_bench_node();
my $scan        = 'SELECT ' . join(', ', map { "max(c$_ / 2)" } 1 .. 8) . ' FROM random_rows';

$node->run_sql('CREATE TABLE random_rows USING ao_column WITH (offload_policy = remote_always) AS '
      . make_random_rows_query(scale_count(768)) . '; ANALYZE random_rows');
my %sizes = split /[|\n]/, $node->run_sql("SELECT external_storage_filepath, external_bytes
                                           FROM yezzey_relation_describe_external_storage_structure('random_rows')");
my $megabytes = sum(values %sizes) / 1e6;

# Returns the median milliseconds that curl takes to fetch all objects on $connection_count connections.
sub measure_plain_gets_ms
{
    my ($connection_count) = @_;
    my %credentials = get_high_latency_link()->credentials;
    my @requests;

    for my $key (sort keys %sizes) {
        for (my $offset = 0; $offset < $sizes{$key}; $offset += $RANGE_BYTES) {
            push @requests, join "\n", 'fail', 'output /dev/null', 'aws-sigv4 aws:amz:us-east-1:s3',
              "user $credentials{AWS_ACCESS_KEY_ID}:$credentials{AWS_SECRET_ACCESS_KEY}",
              'header x-amz-content-sha256:UNSIGNED-PAYLOAD',
              "range $offset-" . (min($offset + $RANGE_BYTES, $sizes{$key}) - 1),
              'url ' . join('/', get_high_latency_link()->endpoint, get_high_latency_link()->bucket, $key);
        }
    }
    my @curl = (qw(curl --no-progress-meter --fail-early --parallel --parallel-immediate --config -),
        '--parallel-max', $connection_count);
    return compute_median(map { measure_ms(sub { IPC::Run::run(\@curl, \join "\nnext\n", @requests) or die 'curl failed' }) } 1 .. 3);
}

run_without_cache(sub {
    for my $connection_count (16, $node->run_sql('SHOW yezzey.max_requests')) {
        my $plain_rate = record_result("plain GETs on $connection_count connections",
            1000 * $megabytes / measure_plain_gets_ms($connection_count), 'MB/s');
        my $ms         = run_with_settings({ 'yezzey.max_requests' => $connection_count }, sub { time_sql($scan) });

        record_result("one scan with max_requests = $connection_count", 1000 * $megabytes / $ms, 'MB/s');
        record_result("scan / plain GETs, $connection_count connections", 1000 * $megabytes / $ms / $plain_rate, 'x');
    }

    my $baseline_ms = record_result('cold scan', time_sql($scan, runs => 5), 'ms');
    get_high_latency_link()->inject_fault('delay', match => $DATA_READ, amount => 1000, every => 50, times => -1);
    my $delayed_ms = record_result('cold scan with 2% of responses delayed by 1 s', time_sql($scan, runs => 5), 'ms');
    get_high_latency_link()->reset_state;
    record_result('with delayed responses / without', $delayed_ms / $baseline_ms, 'x');
});
$node->run_sql('DROP TABLE random_rows');
