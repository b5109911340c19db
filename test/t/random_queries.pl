# Seeded random queries give the same rows and errors on append-optimized tables as on heap.
#
#   YEZZEY_SEED=1 YEZZEY_ROUNDS=300 TAP_TIMEOUT=7200 make tap T=random_queries
#
# Each round uses the next seed and its own tables. A failing round writes the script that creates its
# tables to the log directory, and prints its shortest failing queries.
use strict;
use warnings;

use IPC::Run;
use List::Util qw(head);
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::RandomData;
use Yezzey::RandomQuery;

my $first_seed  = $ENV{YEZZEY_SEED}   // 1;
my $round_count = $ENV{YEZZEY_ROUNDS} // 5;

my $node = create_node('main',
    init => [ extra => [qw(--encoding=UTF8 --locale=C)] ],
    conf => "log_statement = none\nlog_min_messages = log\nlog_min_error_statement = panic\njit = off\n"
      . "autovacuum = off\nrestart_after_crash = on\ntimezone = UTC\nshared_buffers = 128MB");

SKIP: {
    skip 'this server lacks ICU, so every collation compares bytes', 1
      if $node->get_sql_error("BEGIN; CREATE COLLATION probe (provider = icu, locale = 'en')") =~ /0A000/;
}

# Runs @scripts on $schema. Returns [SQLSTATE, output lines] for each one that finished before a crash.
sub run_scripts
{
    my ($schema, @scripts) = @_;
    my $script = join '', @scripts;
    my ($output, $errors, @results, @lines);

    IPC::Run::run([ qw(psql -XAtq -P null=NULL -v), "schema=$schema", $node->connstr('postgres') ],
        \$script, \$output, \$errors);
    for (split /\n/, $output) {
        if (/^# (\w{5})$/) { push @results, [ $1, [ splice @lines ] ] }
        else               { push @lines, $_ }
    }
    return @results;
}

my %count = map { $_ => 0 } qw(queries errors with_rows explained vectorized);

for my $seed ($first_seed .. $first_seed + $round_count - 1) {
    srand $seed;
    my ($row_count, $query_count) = $seed % 5 == 0 ? (40_000, 40) : (pick_random(200, 600, 1500), 500);
    my $tables_sql = make_random_tables_sql($row_count);
    my @queries    = map { Yezzey::RandomQuery->new } 1 .. $query_count;
    my @failures;

    $node->poll_query_until('postgres', 'SELECT true');
    $node->run_sql($tables_sql);
    my @expected = run_scripts('heap', map { $_->make_script } @queries);
    my @actual   = run_scripts('ao',   map { $_->make_script } @queries);

    for my $index (0 .. $#queries) {
        my $query = $queries[$index];
        my $difference = $actual[$index] ? $query->describe_difference($expected[$index], $actual[$index]) : 'the connection was lost';

        push @failures, "$difference\n" . $query->make_script if $difference;
        last unless $actual[$index];
        $count{queries}++;
        $count{errors}++    if $expected[$index][0] ne '00000';
        $count{with_rows}++ if @{ $expected[$index][1] };
    }
    for my $plan (run_scripts('ao', map { $_->make_script('EXPLAIN ') } head 40, @queries)) {
        $count{explained}++;
        $count{vectorized}++ if grep { /Yezzey(?!Scan)|Batch Filter/ } @{ $plan->[1] };
    }
    next if is(scalar @failures, 0, "seed $seed: $query_count queries agree with heap");
    append_to_file("$PostgreSQL::Test::Utils::log_path/random_tables_$seed.sql", $tables_sql);
    diag $_ for head 3, sort { length $a <=> length $b } @failures;
}

note join ', ', map { "$_: $count{$_}" } sort keys %count;
cmp_ok($count{with_rows},  '>', 0.7 * $count{queries},   'most queries returned rows');
cmp_ok($count{errors},     '>', 0.005 * $count{queries}, 'some queries raised errors');
cmp_ok($count{vectorized}, '>', 0.7 * $count{explained}, 'most queries ran in batches');
done_testing;
