# A new hot standby serves an offloaded table after copying only the catalogs.
use strict;
use warnings;

use Test::More;
use Yezzey;

my $minio   = Yezzey::Minio->start;
my $primary = create_node('primary', store => $minio, init => [ allows_streaming => 1 ]);

sub get_directory_bytes { return (`du --bytes --summarize --exclude=pg_wal '$_[0]'` =~ /^(\d+)/)[0] }

$primary->backup('empty');
$primary->run_sql(q{
    CREATE TABLE events USING ao_column WITH (offload_policy = remote_always) AS
    SELECT n AS id, sha512(int4send(n)) AS payload FROM generate_series(1, 300000) AS n});
my $stored_bytes    = $primary->run_sql("SELECT external_bytes FROM yezzey_offload_relation_status('events')");
my $expected_digest = $primary->get_digest('events');

my $reader = create_node_from_backup('reader', $primary, env => { $minio->create_read_only_credentials },
    conf => "hot_standby_feedback = on\nyezzey.retry_timeout = 1s");
my $copied_bytes = get_directory_bytes($primary->backup_dir . '/reader') - get_directory_bytes($primary->backup_dir . '/empty');
cmp_ok($stored_bytes, '>', 19e6, 'the table is large');
cmp_ok($copied_bytes, '<', $stored_bytes / 20, "the backup contains neither the table nor the primary's cache");
is($reader->get_digest('events'), $expected_digest, 'the standby reads the table');

$primary->run_sql("SELECT yezzey_drop_cache()");
$minio->stop;
is($reader->get_digest('events'), $expected_digest, 'the standby reads from its own cache while the store is down');
$minio->start;

$primary->run_sql("INSERT INTO events SELECT generate_series(-10000, -1); DELETE FROM events WHERE id % 1000 = 0;
                   INSERT INTO events VALUES (0)");
$primary->wait_for_catchup($reader);
is($reader->get_digest('events'), $primary->get_digest('events'), 'the standby sees later writes');

done_testing;
