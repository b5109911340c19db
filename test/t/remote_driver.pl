# The remote driver against MinIO: encryption, corrupted objects, failed uploads and prewarming.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Lifecycle qw(get_object_keys);

my $minio = Yezzey::Minio->start;
my $node  = create_node('main', store => $minio, conf => "yezzey.cache_size = 0\nyezzey.retry_timeout = '1s'");
my $ROWS  = "(SELECT n, 'confidential ' || n AS note FROM generate_series(1, 20000) n)";

$node->run_sql("CREATE TABLE $_ USING ao_column WITH (offload_policy = remote_always, compresstype = none) AS $ROWS")
  for qw(one two);
my ($key, $other_key) = map { get_object_keys($node, $_) } qw(one two);
my ($bytes, $other_bytes) = map { $minio->get_object($_) } $key, $other_key;

$node->check_same_rows('one', $ROWS, 'the offloaded rows are read back');
unlike($bytes, qr/confidential/, 'the object holds no plaintext');
is(length $other_bytes, length $bytes, 'equal tables produce objects of equal size');
isnt(substr($other_bytes, 100, 32), substr($bytes, 100, 32), 'equal tables produce different ciphertext');

for my $case (
    [ 'a flipped bit',    sub { $minio->flip_bit($key) },                    qr/fail authentication/ ],
    [ 'a swapped object', sub { $minio->put_object($key, $other_bytes) },            qr/fail authentication/ ],
    [ 'a short object',   sub { $minio->put_object($key, substr $bytes, 0, 5000) }, qr/too short/ ],
    [ 'a missing object', sub { $minio->delete_object($key) },                      qr/missing/ ])
{
    my ($name, $corrupt_object, $problem) = @$case;

    $corrupt_object->();
    like($node->get_sql_error('SELECT max(note) FROM one'), qr/XX001(?=.*\Q$key\E)(?=.*"one")/s,
        "$name: the error names the object and the table");
    like($node->run_sql("SELECT * FROM yezzey_verify('one')"), $problem, "$name is reported by yezzey_verify");
    $minio->put_object($key, $bytes);
}
$minio->flip_bit($key, 8);
like($node->run_sql("SELECT * FROM yezzey_verify('one')"), qr/header/,
    'yezzey_verify reports a corrupted header, which scans never read');

like($node->get_sql_error("SELECT yezzey_prewarm('one')"), qr/disk cache is disabled.*yezzey.cache_size/s,
    'prewarming needs a cache');
$node->alter_system('yezzey.cache_size' => '64MB');
$minio->flip_bit($key);
$node->run_sql("SELECT yezzey_prewarm('one')");
$minio->put_object($key, $bytes);
$node->check_same_rows('one', $ROWS, 'a corrupted copy in the cache is fetched again');

$node->run_sql("SELECT yezzey_drop_cache(), yezzey_prewarm('public', 'two')");
$minio->stop;
$node->check_same_rows('two', $ROWS, 'a prewarmed table needs no store');
$node->run_sql("SELECT yezzey_clone_relation('two', 'three')");
$node->check_same_rows('three', $ROWS, 'a clone of a prewarmed table needs no store');

$node->run_sql('CREATE TABLE heap_marker (n int)');
like($node->get_sql_error("BEGIN; INSERT INTO heap_marker VALUES (1); INSERT INTO two $ROWS; COMMIT"),
    qr/"two"/, 'a failed upload names its table');
is($node->run_sql('SELECT count(*) FROM heap_marker'), 0, 'the transaction of a failed upload does not commit');

my (undef, $output) = $node->psql('postgres', <<"END", on_error_stop => 0);
BEGIN;
INSERT INTO heap_marker VALUES (2);
SAVEPOINT attempt;
INSERT INTO two $ROWS;
ROLLBACK TO attempt;
COMMIT;
TABLE heap_marker;
END
is($output, 2, 'an upload that is rolled back to a savepoint does not fail the commit');

$minio->start;
$node->check_same_rows('two', $ROWS, 'the failed and the rolled back insert left no rows');

done_testing;
