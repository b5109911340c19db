# Support for the benchmarks in test/bench/: a shared server whose store is behind a high-latency
# link, timers, and result reporting.
#
# A benchmark restores the shared tables and settings, drops its own tables, and dies on an
# incorrect query result.
package Yezzey::Bench;

use strict;
use warnings;

my $terminal;

# Duplicate standard output before PostgreSQL::Test::Utils redirects it to its log.
BEGIN { open $terminal, '>&', \*STDOUT or die $! }

use Exporter 'import';
use IPC::Run;
use List::Util qw(max sum);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes ();
use Yezzey;

our @EXPORT = qw(scale_count is_long_run get_bench_minio get_high_latency_link get_bench_node create_bench_node
  run_with_settings run_without_cache time_sql time_statements measure_ms run_pgbench compute_median
  compute_geometric_mean record_result record_times get_output_path);

my $SETTINGS = <<'END';
shared_buffers = 2GB
work_mem = 64MB
maintenance_work_mem = 256MB
max_parallel_workers_per_gather = 1
jit = off
fsync = on
max_wal_size = 16GB
checkpoint_timeout = 1h
max_connections = 600
max_locks_per_transaction = 128
wal_level = replica
wal_log_hints = off
log_statement = none
END

my ($minio, $fault_proxy, $node, $current_benchmark);

# Returns $count multiplied by the environment variable SCALE, and at least 1.
sub scale_count
{
    my ($count) = @_;
    return max(1, int($count * $ENV{SCALE}));
}

# Returns true if LONG=1 enables the measurements that take many minutes.
sub is_long_run { return !!$ENV{LONG} }

# Returns the shared MinIO server, which starts on first use.
sub get_bench_minio { return $minio //= Yezzey::Minio->start(is_direct => 1) }

# Returns a fault proxy that gives the shared MinIO the latency and bandwidth of S3 within a region.
sub get_high_latency_link
{
    require Yezzey::FaultProxy;
    return $fault_proxy //= Yezzey::FaultProxy->start(get_bench_minio(), delay_ms => 30, rate => 50 * 1024 * 1024);
}

# Returns the shared server, which starts on first use.
sub get_bench_node { return $node //= create_bench_node('bench') }

# Creates a server with the settings of the shared one. $name and %options are as in create_node().
sub create_bench_node
{
    my ($name, %options) = @_;
    return create_node($name, %options,
        store => $options{store} // get_high_latency_link(),
        conf  => $SETTINGS . ($options{conf} // ''));
}

# Calls $code with %$settings applied to the shared server, restores them, and returns its result.
sub run_with_settings
{
    my ($settings, $code) = @_;
    my %previous_settings = map { $_ => get_bench_node()->run_sql("SHOW $_") } keys %$settings;

    $node->alter_system(%$settings);
    my @result = eval { $code->() };
    my $error  = $@;
    $node->alter_system(%previous_settings);
    die $error if $error;
    return wantarray ? @result : $result[0];
}

# Calls $code with the shared server's cache disabled, and returns its result.
sub run_without_cache
{
    my ($code) = @_;
    return run_with_settings({ 'yezzey.cache_size' => 0 }, $code);
}

# Returns the median client-side duration of $sql in milliseconds. %options are those of
# time_statements(), and:
#   runs           the number of measured runs; 3 by default
#   warmup         the number of unmeasured runs before them; 1 by default, or 0 if runs is 1
#   before, after  untimed SQL to execute before and after each run
sub time_sql
{
    my ($sql, %options) = @_;
    my $runs   = $options{runs}   // 3;
    my $warmup = $options{warmup} // ($runs > 1 ? 1 : 0);
    my @times  = time_statements([ ([ $options{before}, $sql, $options{after} ]) x ($warmup + $runs) ], %options);

    return compute_median(@times[ $warmup .. $#times ]);
}

# Runs @$statements in one session, and returns the duration of each in milliseconds. An element is
# SQL, or [untimed SQL, timed SQL, untimed SQL]. %options:
#   schema  the first entry of search_path
#   setup   SQL to run once, such as SET commands
#   node    the server to use instead of the shared one
sub time_statements
{
    my ($statements, %options) = @_;
    my $script = "\\o /dev/null\n" . ($options{setup} // '') . ";\n";

    $script .= "SET search_path = $options{schema}, public;\n" if $options{schema};
    for (@$statements) {
        my ($before, $sql, $after) = map { $_ // '' } ref ? @$_[ 0 .. 2 ] : ('', $_, '');
        $sql =~ s/;\s*$//;
        $script .= "$before;\n\\echo start\n\\timing on\n$sql;\n\\timing off\n$after;\n";
    }
    my (undef, @outputs) = split /^start$/m, ($options{node} // get_bench_node())->run_sql($script);
    return map { sum(/^Time: ([\d.]+) ms/mg) } @outputs;
}

# Calls $code, and returns the elapsed milliseconds.
sub measure_ms
{
    my ($code) = @_;
    my $start_time = Time::HiRes::time;

    $code->();
    return (Time::HiRes::time - $start_time) * 1000;
}

# Runs pgbench with $script, or its built-in script if that is undef. Returns transactions per second.
# %options: clients (1), seconds (5), node (the shared server), and arguments (additional options).
sub run_pgbench
{
    my ($script, %options) = @_;
    my @command = (
        qw(pgbench --no-vacuum --protocol=prepared),
        '--client=' . ($options{clients} // 1), '--time=' . ($options{seconds} // 5),
        defined $script ? '--file=-' : (), @{ $options{arguments} // [] },
        ($options{node} // get_bench_node())->connstr('postgres'));
    my $output;

    IPC::Run::run(\@command, '<', \(($script // '') . ";\n"), '>&', \$output) or die "pgbench failed: $output";
    return ($output =~ /^tps = ([\d.]+)/m)[0] // die "pgbench finished no transaction: $output";
}

sub compute_median
{
    my @values = @_;
    my @sorted = sort { $a <=> $b } @values;
    return ($sorted[ $#sorted / 2 ] + $sorted[ @sorted / 2 ]) / 2;
}

sub compute_geometric_mean
{
    return exp(sum(map { log } @_) / @_);
}

# Returns the path for the file named by the argument, which scripts/bench copies to build/bench/.
sub get_output_path { return "$PostgreSQL::Test::Utils::log_path/$_[0]" }

# Prints and saves $value, in $unit, under $label. Returns $value.
sub record_result
{
    my ($label, $value, $unit) = @_;

    print_line(sprintf('  %-66s %10s %s', $label, save_result($label, $value, $unit), $unit) =~ s/ +$//r);
    return $value;
}

# Prints and saves a table of milliseconds with the labels @$rows and @$columns. The cell values are
# $times->{$column}{$row}, and may be missing.
sub record_times
{
    my ($title, $rows, $columns, $times) = @_;
    my $row_format = '  %-48s' . ' %12s' x @$columns;

    print_line(sprintf "\n$row_format", "$title (ms)", @$columns);
    for my $row (@$rows) {
        print_line(sprintf $row_format, "  $row", map {
            defined $times->{$_}{$row} ? save_result("$title: $row, $_", $times->{$_}{$row}, 'ms') : '-'
        } @$columns);
    }
    return;
}

# Appends a line to results.tsv, and returns $value rounded as it was written.
sub save_result
{
    my ($label, $value, $unit) = @_;
    my $rounded_value = sprintf abs($value) >= 100 ? '%.0f' : '%.3g', $value;

    append_to_file(get_output_path('results.tsv'),
        join("\t", $current_benchmark, $label, $rounded_value, $unit) . "\n");
    return $rounded_value;
}

# The remaining functions are for test/bench/run.

# Prints the arguments to the terminal, not to the log.
sub print_line
{
    $terminal->printflush("@_\n");
    return;
}

# Starts the results of the benchmark called $name.
sub begin_benchmark
{
    my ($name) = @_;

    unless ($current_benchmark) {
        Test::More->builder->output(\*STDOUT);
        Test::More->builder->no_ending(1);
        append_to_file(get_output_path('results.tsv'), "benchmark\tlabel\tvalue\tunit\n");
    }
    $current_benchmark = $name;
    print_line("\n$current_benchmark");
    return;
}

1;
