# Runs the SQL of the README and of "Getting started", the latter under that page's IAM policy.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::DocExamples;

my $page     = 'docs/getting-started.md';
my $minio    = Yezzey::Minio->start;
my ($policy) = map { s/my-bucket/${\ $minio->bucket}/gr } get_code_blocks('json', $page);
my ($prefix) = (get_code_blocks('ini', $page))[0] =~ m{'s3://my-bucket/(.*)'};
my $node     = create_node('main', store => $minio, prefix => $prefix, conf => 'yezzey.gc_retention = 0',
    env => { $minio->create_policy_credentials($policy) });

$node->run_sql('CREATE DATABASE tutorial; CREATE DATABASE readme');
for my $block (get_sql_blocks($page)) {
    my $status = $node->psql('tutorial', $block, stderr => \my $messages);
    is($status, 0, "$page: " . ($block =~ /(.*)/)[0]) or diag $messages;
}

# The tutorial ends by dropping its table. Multipart uploads and collection use the remaining permissions.
$node->alter_system('yezzey.multipart_threshold' => '5MB', 'yezzey.multipart_chunksize' => '5MB');
$node->run_sql('CREATE TABLE large USING ao_column WITH (offload_policy = remote_always) AS
                SELECT sha512(int4send(n)) FROM generate_series(1, 150000) AS n');
my ($key) = split /\n/, $node->run_sql("SELECT external_storage_filepath FROM yezzey_relation_describe_external_storage_structure('large')");
$node->run_sql('DROP TABLE large');
wait_until('the object is collected', sub {
    $node->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)');
    !$minio->list_keys($key);
});

my $readme = join '', get_sql_blocks('README.md');
my ($table) = $readme =~ /ALTER TABLE (\w+) SET ACCESS METHOD/;
$node->safe_psql('readme',
    "CREATE TABLE $table AS SELECT n AS id, n % 7 AS vendor, n / 4.0 AS total FROM generate_series(1, 20000) AS n")
  if $table && $readme !~ /CREATE TABLE $table\b/;
is($node->psql('readme', $readme, stderr => \my $messages), 0, 'the SQL in README.md runs');
diag $messages if $messages =~ /ERROR/;
cmp_ok($node->safe_psql('readme', 'SELECT count(*) FROM yezzey.yezzey_virtual_index'), '>', 0,
    'the SQL in README.md stores a table');

is($node->run_sql(q{
    SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
    WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'yezzey') AND deptype = 'e'
          AND (classid = 'pg_proc'::regclass OR objid IN (SELECT oid FROM pg_class WHERE relkind IN ('v', 'm')))
          AND obj_description(objid, classid::regclass::name) IS NULL}),
    '', 'every function and view has a comment');

done_testing;
