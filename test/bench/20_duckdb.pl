# The taxi queries compared with DuckDB, on two cores each: warm, and cold over the high-latency link.
use strict;
use warnings;

use File::Spec;
use IPC::Run;
use List::Util 'max';
use PostgreSQL::Test::Utils;
use Yezzey::Bench;
use Yezzey::Taxi;

my $node      = get_bench_node();
my $directory = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir());
my @queries   = get_taxi_queries();
my @names     = map { "Q$_" } 1 .. @queries;

# Runs $script in DuckDB on $database, and returns its output.
sub run_duckdb
{
    my ($database, $script) = @_;
    my $output;

    # conda-forge builds httpfs itself, so it lacks DuckDB's signature. No other extension is loaded.
    my @allow_httpfs = $script =~ /LOAD httpfs/ ? '-unsigned' : ();

    IPC::Run::run([ qw(duckdb -bail -noheader -list), @allow_httpfs, $database ],
        \"SET autoinstall_known_extensions = false;\n$script", '>&', \$output)
      or die "duckdb failed: $output";
    return $output;
}

# Returns the median milliseconds of $runs runs of $query after $setup and a warm-up run. DuckDB's timer
# rounds to milliseconds, so zero counts as 0.5.
sub time_duckdb
{
    my ($database, $setup, $query, $runs) = @_;
    my (undef, @seconds) =
      run_duckdb($database, "$setup\n.mode trash\n.timer on\n" . "$query;\n" x ($runs + 1)) =~ /real ([\d.]+)/g;

    return max(1000 * compute_median(@seconds), 0.5);
}

# Calls $code with each query, and returns the results by query name.
sub map_queries
{
    my ($code) = @_;
    return { map { $names[$_] => $code->($queries[$_]) } 0 .. $#queries };
}

# Sorts the rows of an output, and rounds numbers to digits that do not depend on the order of additions.
sub normalize_rows { return join "\n", sort split /\n/, $_[0] =~ s/(\d+\.\d+|\d{5,})/sprintf '%.9g', $1/ger }

load_taxi_schema($_) for qw(heap local remote);

my $columns = $node->run_sql(q{SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
                               FROM pg_attribute WHERE attrelid = 'trip'::regclass AND attnum > 0});
my %credentials = get_bench_minio()->credentials;
my $parquet_url = 's3://' . get_bench_minio()->bucket . '/parquet';

# Returns the DuckDB statements that connect to the store given as the argument.
sub make_store_setup_sql
{
    return "LOAD httpfs; CREATE SECRET (TYPE s3, KEY_ID '$credentials{AWS_ACCESS_KEY_ID}',
        SECRET '$credentials{AWS_SECRET_ACCESS_KEY}', ENDPOINT '127.0.0.1:${\ $_[0]->port}',
        URL_STYLE 'path', USE_SSL false, REGION 'us-east-1');";
}

$node->run_sql("COPY zones TO '$directory/zones.csv' (FORMAT csv, HEADER)");
run_duckdb("$directory/taxi.db", "CREATE TABLE orders ($columns); CREATE TABLE zones AS FROM '$directory/zones.csv';
    COPY orders FROM '${\ generate_taxi_csv()}' (FORMAT csv, HEADER false);");

for my $query (@queries) {
    my ($expected, @actual) = map { normalize_rows($node->run_sql("SET search_path = $_, public; $query")) } qw(heap local remote);
    die "rows differ from heap: $query" if grep { $_ ne $expected } @actual;
}

sub time_parquet
{
    my $setup_sql = make_store_setup_sql(get_high_latency_link()) . "
        SET threads = 32; SET enable_external_file_cache = false;
        CREATE VIEW orders AS FROM '$parquet_url/*.parquet'; CREATE TABLE zones AS FROM '$directory/zones.csv';";

    run_duckdb("$directory/taxi.db", join "\n", make_store_setup_sql(get_bench_minio()),
        map { "COPY (FROM orders WHERE year(pickup_date) = $_) TO '$parquet_url/$_.parquet'
               (COMPRESSION zstd, ROW_GROUP_SIZE 1000000);" } 2013 .. 2022);
    my $times = map_queries(sub { time_duckdb(':memory:', $setup_sql, $_[0], 3) });
    get_bench_minio()->delete_object($_) for get_bench_minio()->list_keys('parquet/');
    return $times;
}

my %times = (
    'heap'        => map_queries(sub { time_sql($_[0], schema => 'heap', warmup => 0) }),
    'DuckDB warm' => map_queries(sub { time_duckdb("$directory/taxi.db", 'SET threads = 2;', $_[0], 7) }),
    'yezzey warm' => map_queries(sub { time_sql($_[0], schema => 'local', runs => 7) }),
    'yezzey cold' => run_without_cache(sub { map_queries(sub { time_sql($_[0], schema => 'remote') }) }));

# If DuckDB cannot reach the store, the other figures are still reported.
my $failure = eval { $times{'DuckDB cold'} = time_parquet() } ? '' : $@;

$_->{'geometric mean'} = compute_geometric_mean(@$_{@names}) for values %times;
record_times('taxi', [ @names, 'geometric mean' ],
    [ grep { $times{$_} } 'heap', 'DuckDB warm', 'yezzey warm', 'DuckDB cold', 'yezzey cold' ], \%times);
record_result("$_, DuckDB / yezzey", $times{"DuckDB $_"}{'geometric mean'} / $times{"yezzey $_"}{'geometric mean'},
    'x') for grep { $times{"DuckDB $_"} } qw(warm cold);
die "DuckDB on Parquet was not measured: $failure" if $failure;
