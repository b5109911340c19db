# pg_recvlogical streams the changes of heap tables, whatever is written to append-optimized ones.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Workload;

my $minio          = Yezzey::Minio->start;
my $node           = create_workload_node('main', store => $minio, init => [ allows_streaming => 'logical' ]);
my %plugin_options = (
    test_decoding => ['--option=skip-empty-xacts=1'],
    pgoutput      => [ '--option=proto_version=1', '--option=publication_names=heap_only' ]);
my @plugins          = sort keys %plugin_options;
my $output_directory = PostgreSQL::Test::Utils::tempdir();

sub make_command { return ('pg_recvlogical', '--dbname=postgres', "--slot=$_[0]") }

sub receive_changes
{
    my $end_lsn = $node->run_sql('SELECT pg_current_wal_lsn()');

    # The stream ends at the first record past $end_lsn.
    $node->run_sql("SELECT pg_logical_emit_message(true, 'end', '')");
    for my $plugin (@plugins) {
        check_tool_succeeds($node, make_command($plugin), @{ $plugin_options{$plugin} },
            qw(--start --no-loop), "--file=$output_directory/$plugin", "--endpos=$end_lsn");
        wait_for_slot_release($plugin);
    }
    return;
}

sub wait_for_slot_release
{
    my ($slot) = @_;
    return $node->poll_query_until('postgres', "SELECT NOT active FROM pg_replication_slots WHERE slot_name = '$slot'")
      || die "slot $slot stays active";
}

$node->run_sql('CREATE PUBLICATION heap_only FOR TABLE expected');
check_tool_succeeds($node, make_command($_), '--create-slot', "--plugin=$_") for @plugins;
my %rows = map { split /\|/, $_, 2 } split /\n/, $node->run_sql('TABLE expected');

my $writers = Yezzey::Workload->start_writers($node);
$writers->wait_for_commits(20);
receive_changes();
$node->run_sql("SELECT yezzey_compact('$_'); VACUUM FULL $_") for @WORKLOAD_TABLES;
$writers->wait_for_commits(20);
$writers->stop;
receive_changes();

# Applying the decoded changes to the initial rows must give the final ones.
my @other_changes;
for (grep { /^table / } split /\n/, slurp_file("$output_directory/test_decoding")) {
    if (/^table public\.expected: (?:INSERT|UPDATE): id\S+:(\d+) note\S+:'(\w+)' version\S+:(\d+)$/) {
        $rows{$1} = "$2|$3";
    } elsif (/^table public\.expected: DELETE: id\S+:(\d+)$/) {
        delete $rows{$1};
    } else {
        push @other_changes, $_;
    }
}
is_deeply(\%rows, { map { split /\|/, $_, 2 } split /\n/, $node->run_sql('TABLE expected') },
    'test_decoding has every change of the heap table');
is($other_changes[0], undef, 'test_decoding has no change of another relation');

my %is_streamed_note = map { $_ => 1 } slurp_file("$output_directory/pgoutput") =~ /t\0\0\0\x20([0-9a-f]{32})/g;
my @new_notes = split /\n/, $node->run_sql('SELECT note FROM expected WHERE id >= (SELECT seqstart FROM pg_sequence)');
ok(@new_notes && !grep({ !$is_streamed_note{$_} } @new_notes), 'pgoutput has every new row of the heap table');

check_tool_succeeds($node, make_command($_), '--drop-slot') for @plugins;
check_collection($node, $minio);

done_testing;
