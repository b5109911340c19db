# Loads Debian's ieee-data and unicode-data into ao_column and ao_row, offloads them to MinIO and loads them back.
use strict;
use warnings;

use Test::More;
use Yezzey;

my %inputs = (
    oui => [ 'registry text, assignment text, organization text, address text',
        q{'/usr/share/ieee-data/oui.csv' WITH (FORMAT csv, HEADER)} ],
    unicode => [
        'code text PRIMARY KEY, name text, category char(2), combining int2, bidi varchar(3), decomposition text,
         decimal_digit int, digit int, numeric_value text, mirrored boolean, old_name text, comment_text text,
         upper_case text, lower_case text, title_case text',
        q{'/usr/share/unicode/UnicodeData.txt' WITH (DELIMITER ';', NULL '')} ]);

my $minio = Yezzey::Minio->start;
my $node  = create_node('main', store => $minio, conf => 'yezzey.cache_size = 0',
    init => [ extra => ['--encoding=UTF8', '--no-locale'] ]);

# Tests that the bucket has every object of $table, with the size that the catalog records.
sub check_objects
{
    my ($table) = @_;
    my %listed = split /[|\n]/, $node->run_sql("SELECT external_storage_filepath, external_bytes
                                                FROM yezzey_relation_describe_external_storage_structure('$table')");
    my %stored = %{ $minio->get_object_sizes };

    ok(%listed, "$table has objects");
    return is_deeply({ %stored{ keys %listed } }, \%listed,
        "$table: the bucket has each object with the recorded size");
}

for my $name (sort keys %inputs) {
    my ($columns, $source) = @{ $inputs{$name} };

    $node->run_sql("CREATE TABLE $name ($columns); COPY $name FROM $source");
    cmp_ok($node->run_sql("SELECT count(*) FROM $name"), '>', 30_000, "$name has more than 30,000 rows");
    for my $orientation (qw(column row)) {
        my $table = "${name}_by_$orientation";

        $node->run_sql("CREATE TABLE $table ($columns) WITH (appendonly = true, orientation = '$orientation');
                        COPY $table FROM $source");
        $node->check_same_rows($table, $name, "$table has its rows after COPY");

        $node->run_sql("SELECT yezzey_define_offload_policy('public', '$table')");
        is($node->run_sql("SELECT local_bytes, pg_relation_size('$table') FROM yezzey_offload_relation_status('$table')"),
            '0|8192', "$table uses no local storage after the offload");
        check_objects($table);
        $node->check_same_rows($table, $name, "$table has its rows after the offload");

        $node->run_sql("SELECT yezzey_load_relation('$table')");
        is($node->run_sql("SELECT external_bytes FROM yezzey_offload_relation_status('$table')"), 0,
            "$table has no external bytes after the load");
        $node->check_same_rows($table, $name, "$table has its rows after the load");
    }
}

done_testing;
