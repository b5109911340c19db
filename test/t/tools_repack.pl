# pg_repack during concurrent writes. repack.pl tests its other modes.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Workload;

my $minio = Yezzey::Minio->start;
my $node  = create_workload_node('main', store => $minio);

plan skip_all => 'pg_repack is not installed for this server'
  unless $node->run_sql("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_repack'");
$node->run_sql('CREATE EXTENSION pg_repack');

my $writers       = Yezzey::Workload->start_writers($node);
my @table_options = map { "--table=$_" } @WORKLOAD_TABLES;
my $files_query   = join ';', map { "SELECT pg_relation_filenode('${_}_pkey')" } @WORKLOAD_TABLES;
my $options_query = 'SELECT relname, access_method, policy FROM yezzey.tables ORDER BY 1';
my $table_options = $node->run_sql($options_query);

for my $options ([], [ '--jobs=2', '--order-by=note', @table_options ], [ '--only-indexes', @table_options ]) {
    my %is_old_file = map { $_ => 1 } split /\n/, $node->run_sql($files_query);

    $writers->check_tool('pg_repack', '--dbname=postgres', @$options);
    is(scalar(grep { $is_old_file{$_} } split /\n/, $node->run_sql($files_query)), 0, 'pg_repack replaced the files');
}
is($node->run_sql($options_query), $table_options, 'access methods and policies are kept');

$writers->stop;
check_collection($node, $minio);

done_testing;
