# Runs each script in test/scenarios, and each isolation spec named heap_equivalence_*, on heap,
# ao_column and ao_row tables, with the rows in each possible location. The outputs must be equal.
#
# A script runs CALL move_rows() to move its rows to the location under test, and marks each statement
# that must raise an error with "-- fails". The regular expression YEZZEY_ONLY selects files.
use strict;
use warnings;

use File::Basename;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;

# For each row location: the SQL function that moves rows there, and the session options.
my %locations = (
    delta     => [ 'keep_rows',               '' ],
    stripes   => [ 'keep_rows',               '-c yezzey.delta_threshold=1' ],
    compacted => [ 'yezzey_compact',          '' ],
    offloaded => [ 'yezzey_offload_relation', '' ]);

# ao_row differs from ao_column only in its stripes, so it needs fewer locations.
my %locations_by_method = (ao_column => [ sort keys %locations ], ao_row => [qw(offloaded stripes)]);

my $node = create_node('main', conf => "max_prepared_transactions = 4\nlog_statement = none\njit = off");
my $isolation_tester = dirname($ENV{PG_ISOLATION_REGRESS}) . '/isolationtester';

$node->run_sql(q{
    SET allow_in_place_tablespaces = on;
    CREATE TABLESPACE other_tablespace LOCATION '';
    CREATE ROLE unprivileged_role;
    CREATE PROCEDURE move_rows() LANGUAGE plpgsql AS $$
    BEGIN
        EXECUTE format($q$SELECT public.%I(c.oid::regclass) FROM yezzey.offload_metadata m
                          JOIN pg_class c ON c.oid = m.reloid WHERE relpersistence <> 't'$q$,
                       current_setting('test.move_function'));
    END $$;
    CREATE FUNCTION keep_rows(regclass) RETURNS void LANGUAGE sql AS ''});

# Runs @$command with $input, and with $settings as PGOPTIONS. Returns its combined output.
sub capture_output
{
    my ($command, $input, $settings) = @_;
    local %ENV = ($node->_get_env, PGOPTIONS => $settings);
    my $output;

    IPC::Run::run($command, '<', \$input, '>&', \$output);
    return $output;
}

sub run_script
{
    my ($script, $method, $move_function, $settings) = @_;

    return capture_output(
        [ $node->installed_command('psql'), qw(-X --echo-all --no-align -d postgres -v SHOW_CONTEXT=never -v),
            "method=$method" ],
        "CREATE SCHEMA scenario; GRANT USAGE ON SCHEMA scenario TO unprivileged_role;\n"
          . "$script\nDROP SCHEMA scenario CASCADE;\n",
        "-c default_table_access_method=$method -c test.move_function=$move_function -c client_min_messages=warning "
          . "-c search_path=scenario,public -c statement_timeout=60s $settings");
}

# A spec is written for an offloaded ao_column table, which is how the isolation suite runs it.
sub run_spec
{
    my ($spec, $method, $move_function, $settings) = @_;

    $spec =~ s/USING ao_column/USING $method/g;
    $spec =~ s/yezzey_offload_relation\(/$move_function(/g;
    $spec =~ s/yezzey_(compact|load_relation)\(/keep_rows(/g if $method eq 'heap';
    return capture_output([ $isolation_tester, 'dbname=postgres' ], $spec, "-c client_min_messages=warning $settings")
      =~ s/^step (\w+): .*?( <waiting \.\.\.>| <\.\.\. completed>)?$/"$1" . ($2 \/\/ '')/gemr;
}

sub check_same_output
{
    my ($actual, $expected, $name) = @_;
    return pass($name) if $actual eq $expected;

    my $directory = PostgreSQL::Test::Utils::tempdir();
    append_to_file("$directory/heap", $expected);
    append_to_file("$directory/ao", $actual);
    IPC::Run::run([ qw(diff -U2), "$directory/heap", "$directory/ao" ], \undef, \my $difference);
    fail($name);
    return diag(substr $difference =~ s/^(.{200}).+/$1.../gmr, 0, 2000);
}

# Runs $file with &$run on each access method and location. &$check_oracle validates the heap output.
sub compare_with_heap
{
    my ($file, $run, $check_oracle) = @_;
    my $text = slurp_file($file);
    my $expected = $run->($text, 'heap', @{ $locations{delta} });

    $check_oracle->($text, $expected, basename($file) . ' runs on heap as intended');
    for my $method (sort keys %locations_by_method) {
        check_same_output($run->($text, $method, @{ $locations{$_} }), $expected, basename($file) . ": $method, $_")
          for @{ $locations_by_method{$method} };
    }
    return;
}

# Tests that exactly the statements of $script that are marked "-- fails" have errors in $output.
sub check_expected_errors
{
    my ($script, $output, $name) = @_;
    my @marked = $script =~ /^(.* -- fails)$/gm;
    my @failed = $output =~ /^(.*)\n(?:psql:\S+ )?ERROR: /gm;

    return is_deeply(\@failed, \@marked, $name) || diag(join "\n", $output =~ /(ERROR: .*)/g);
}

sub check_all_permutations_ran
{
    my ($spec, $output, $name) = @_;
    my $planned_count = () = $spec =~ /^permutation /gm;
    my $started_count = () = $output =~ /^starting permutation/gm;

    return ok($planned_count > 0 && $started_count == $planned_count && $output !~ /(setup|teardown).* failed/, $name)
      || diag(substr $output, -1000);
}

my $file_pattern = $ENV{YEZZEY_ONLY} // '.';
compare_with_heap($_, \&run_script, \&check_expected_errors) for grep { /$file_pattern/ } glob 'test/scenarios/*.sql';
compare_with_heap($_, \&run_spec, \&check_all_permutations_ran)
  for grep { /$file_pattern/ } glob 'test/isolation/specs/heap_equivalence_*.spec';

done_testing;
