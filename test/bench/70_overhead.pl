# The overhead of the preloaded library on a server with only heap tables. Runs alternate between two
# servers, with fsync off and unprepared statements. The servers restart often, because their speed
# also depends on their memory layout.
use strict;
use warnings;

use Yezzey::Bench;

my $conf  = "shared_buffers = 256MB\nfsync = off\nautovacuum = off\n";
my %nodes = (
    loaded => create_bench_node('loaded', conf => $conf),
    plain  => create_bench_node('plain', conf => "${conf}shared_preload_libraries = ''", start => 0));

$nodes{plain}->start;
$_->run_log([ qw(pgbench --initialize --quiet --scale=2), $_->connstr('postgres') ]) for values %nodes;

for my $script (qw(select-only tpcb-like)) {
    my @ratios;

    for my $round (1 .. (is_long_run() ? 60 : 8)) {
        $_->restart for $round % 2 ? values %nodes : ();

        my %rate = map {
            $_ => run_pgbench(undef, node => $nodes{$_}, clients => 4, seconds => 1,
                arguments => [ '--protocol=simple', "--builtin=$script" ])
        } $round % 2 ? qw(loaded plain) : qw(plain loaded);
        push @ratios, $rate{loaded} / $rate{plain};
    }
    @ratios = sort { $a <=> $b } @ratios;
    record_result("pgbench $script, rate lost", 100 * (1 - compute_median(@ratios)), '%');
    record_result("pgbench $script, spread between the rounds", 100 * ($ratios[-1] - $ratios[0]), '%');
}
$_->stop for values %nodes;
