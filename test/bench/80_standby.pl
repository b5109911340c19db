# The time from starting a base backup to a new hot standby's first result (Q2), with offloaded and with
# heap tables. The backup uses a local socket, and the objects use the high-latency link. The table
# has a quarter of the trips, or all with LONG=1.
use strict;
use warnings;

use Yezzey::Bench;
use Yezzey::Taxi;

my $csv_path   = generate_taxi_csv();
my $trip_count = int(get_trip_count() / (is_long_run() ? 1 : 4));
my $query      = (get_taxi_queries())[1];
my $columns    = get_bench_node()->run_sql("SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
                                            FROM pg_attribute WHERE attrelid = 'trip'::regclass AND attnum > 0");
my %storage = (heap => 'USING heap', offloaded => 'USING ao_column WITH (offload_policy = remote_always)');
my %ms;

for my $kind (sort keys %storage) {
    my $primary = create_bench_node("${kind}_primary", init => [ allows_streaming => 1 ],
        conf => 'shared_buffers = 256MB');
    my $standby = Yezzey::Node->new("${kind}_standby");
    my $result;

    $primary->run_sql("BEGIN; CREATE TABLE orders ($columns) $storage{$kind};
                       COPY orders FROM PROGRAM 'head -n $trip_count $csv_path' (FORMAT csv, FREEZE); COMMIT; ANALYZE orders; CHECKPOINT");
    $standby->set_env($primary->env);
    $ms{$kind} = measure_ms(sub {
        $primary->run_log([ qw(pg_basebackup --checkpoint=fast --write-recovery-conf), '--pgdata=' . $standby->data_dir ])
          or die 'pg_basebackup failed';
        $standby->append_conf('postgresql.conf', 'port = ' . $standby->port);
        $standby->start;
        $result = $standby->run_sql("$query ORDER BY 1");
    });
    $result eq $primary->run_sql("$query ORDER BY 1") or die 'the standby returned a different result';
    record_result("first result on $trip_count trips, $kind", $ms{$kind}, 'ms');
    record_result("database copied, $kind", $standby->run_sql("SELECT pg_database_size('postgres')") / 1e6, 'MB');
    for ($standby, $primary) {
        $_->teardown_node;
        $_->clean_node;
    }
}
record_result('first result, heap / offloaded', $ms{heap} / $ms{offloaded}, 'x');
