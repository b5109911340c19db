# Random expressions over the tables of Yezzey::RandomData, from a typed grammar.
package Yezzey::RandomExpression;

use strict;
use warnings;

use Yezzey::RandomData;

my @COMPARISONS = qw(= = <> < <= > >=);
my @UNITS       = qw(second minute hour day week month quarter year decade);
my @DATE_FIELDS = qw(year month day dow doy isodow week quarter isoyear century epoch);

# Placeholders that expand to one of a list of tokens.
my %CHOICES = (
    cmp       => \@COMPARISONS,
    not       => [ '', '', 'NOT' ],
    unit      => \@UNITS,
    datefield => \@DATE_FIELDS,
    field     => [ @DATE_FIELDS, qw(hour minute second milliseconds microseconds) ],
    divisor   => [qw(2 3 7 -5 10 100)],
    digits    => [qw(-1 0 1 2 3 6)],
    pattern   => [ map { "'$_'" } '', qw(% a% %b %a% _ __ a_ %1_% a%b%c %\%% a\_b é% %ß_ %本 %1%2 A% %prefix%one%) ],
    zone      => [qw('UTC' 'Asia/Kolkata' 'America/New_York')]);

# Templates by class. {class} is an expression, {class.column} and {class.value} are leaves, and @ is a
# table alias. A template that can fail starts with its possible SQLSTATEs. The "small" classes
# cannot overflow.
my %TEMPLATES = (
    smallint => [ '{smallint} + {smallint.value}', '{smallint.column} - {smallint.column}', '-{smallint.column}',
        '{smallint} / {divisor}', '{int} % {divisor}', 'abs({smallint})', 'length({text})', '{bool}::int',
        '{smallint}::int8', '{smallnum.column}::int4', 'length({char})', '@part', '@id % 100' ],
    int => [ '{smallint}', '{smallint}::int8 * {smallint}', '{int}::int8', '{int} / nullif(abs({smallint}), 0)',
        '{int} & 255', '@id', '22003 {int} + {int}', '22003 {int} - {int}', '22003 {int} * {int}',
        '22003 -{int}', '22003 abs({int})', '22003,22012 {int} / {int}', '22012 {int} % {int}',
        '22012 100 / {smallint}', '22003 {int}::int2', '22003 {int}::int4', '22003 {float}::int4',
        '22003 {float}::int8', '22003,0A000 {num}::int8', '22008 {date} - {date}',
        '22012 CASE WHEN @k <> 0 THEN 100 / @k END', '22012 CASE WHEN {bool} THEN 100 / {smallint} END' ],
    smallfloat => [ '{smallfloat} + {smallfloat}', '{smallfloat} - {smallfloat.value}', '{smallfloat} * {divisor}',
        '{smallfloat.column} * {smallfloat.column}', '{smallfloat} / {divisor}', '{smallint}::float8',
        '{smallnum}::float8', '-{smallfloat}', 'floor({smallfloat})', '{smallfloat} * {smallint.column}' ],
    float => [ '{smallfloat}', '{float}::float8', '{int}::float8', '{int}::float4', '{num}::float8', '-{float}',
        'abs({float})', 'round({float})', 'ceil({float})', 'trunc({float})', 'sqrt(abs({float}))',
        'date_part(\'{field}\', {timestamp})', 'date_part(\'{field}\', {timestamptz})',
        '22003 {float} + {float}', '22003 {float} - {float}', '22003 {float} * {float}',
        '22003,22012 {float} / {float}', '22003 {float}::float4', '2201F sqrt({float})' ],
    smallnum => [ '{smallnum} + {smallnum}', '{smallnum} - {smallint}', '{smallnum.column} * (1 - {smallnum.column})',
        '{smallnum} * 1.075', '{smallint}::numeric', '-{smallnum}', 'round({smallnum}, {digits})',
        'trunc({smallnum}, {digits})', 'floor({smallnum})', 'ceil({smallnum})', 'abs({smallnum})', '{smallnum.column}::numeric(15,1)' ],
    num => [ '{smallnum}', '{num} + {num}', '{num} - {num}', '{num} * {num}', '{num} * {int}', '{num} / {divisor}',
        '{num} % {divisor}', '{int}::numeric', '{smallfloat}::numeric', '-{num}', 'abs({num})', 'round({num})',
        'round({num}, {digits})', 'trunc({num}, {digits})', 'floor({num})', 'ceil({num})',
        'extract({datefield} FROM {date})', 'extract({field} FROM {timestamp})',
        'extract({field} FROM {timestamptz})', 'extract(hour FROM {time})', 'extract(epoch FROM {interval})',
        '22012 {num} / {num}', '22003 {num}::numeric(6,1)' ],
    date => [ '{timestamp.column}::date', '{timestamptz.column}::date', '{date.column} + abs({smallint.column})::int4',
        '22008,22003 {date} + {int.column}::int2 % 1', '22008 {date} - 400' ],
    timestamp => [ 'date_trunc(\'{unit}\', greatest({timestamp.column}, \'1000-01-01\'))', '{timestamp}::timestamp(0)',
        '22008 date_trunc(\'{unit}\', {timestamp})', '22008 {date}::timestamp', '22008 {timestamp} + {interval}',
        '22008 {date} + {interval.value}', '22008 {timestamptz} AT TIME ZONE {zone}' ],
    timestamptz => [ 'date_trunc(\'{unit}\', greatest({timestamptz.column}, \'1000-01-01\'))',
        '22008 date_trunc(\'{unit}\', {timestamptz})', '22008 date_trunc(\'{unit}\', {date})',
        '22008 {timestamp}::timestamptz', '22008 {timestamptz} - {interval}' ],
    time     => [ '{timestamp}::time', '{time} + {interval}' ],
    interval => [ '-{interval}', '{time} - {time}', '22008 {timestamp.column} - \'2021-01-01\'::timestamp' ],
    text     => [ 'upper({text})', 'lower({text})', '{text} || {text}', 'substr({text}, 2, 3)', 'left({text}, 2)',
        'btrim({text})', '{char}::text', '{int}::text', '{num}::text', '{date}::text', 'split_part({text}, \' \', 2)',
        'concat({text}, {int})', '22011 substr({text}, 1, {smallint}::int4)' ],
    char      => ['{text}::char(3)'],
    localtext => ['upper({localtext})'],
    anycase   => [],
    uuid      => [],
    bool      => [ ('{bool} AND {bool}', '{bool} OR {bool}') x 3, 'NOT {bool}', '{bool} IS {not} TRUE',
        '{bool} IS {not} FALSE', '{bool} IS {not} UNKNOWN', '{int} {cmp} {num}', '{int} {cmp} {float}',
        '{float.column} {cmp} {smallnum.value}', '{num.column} {cmp} {int.value}', '{date} {cmp} {timestamp.value}',
        '{timestamptz.column} {cmp} {date.value}', '{timestamp.column} {cmp} {timestamptz.value}',
        '{text} {not} LIKE {pattern}', '{text.column} {not} LIKE {pattern}', '{text} {not} ILIKE {pattern}',
        '{char} LIKE {pattern}', '{localtext} LIKE {pattern}', '{text} ~ \'^a.*[b1]\'', 'starts_with({text}, {text.value})',
        '{text.column} COLLATE "C" {cmp} {text.value}', '{text.column} COLLATE linguistic {cmp} {text.value}',
        '{char.column} {cmp} {text.value}', '@id {cmp} {smallint.value}', '@part {cmp} 2' ]);

our @CLASSES = sort keys %TEMPLATES;

# Templates that produce a value of any class, and predicates on a value of any class.
my @GENERIC_TEMPLATES = ('CASE WHEN {bool} THEN {any} ELSE {any} END', 'CASE WHEN {bool} THEN {any} WHEN {bool} THEN {any.value} END',
    'CASE {smallint} WHEN 1 THEN {any} WHEN 2 THEN {any.value} ELSE {any.column} END', 'coalesce({any}, {any})',
    'nullif({any}, {any.value})', 'greatest({any}, {any})', 'least({any}, {any.value})');
my @GENERIC_PREDICATES = (('{any.column} {cmp} {any.value}') x 5, '{any.value} {cmp} {any.column}', '{any} {cmp} {any.value}',
    '{any} {cmp} {any}', '{any} {not} BETWEEN {any.value} AND {any.value}', '{any} IS {not} NULL',
    '{any.column} IS {not} NULL', '{any} {not} IN ({any.value}, {any.value}, {any.value})',
    '{any.column} IN (' . join(', ', ('{any.value}') x 12) . ')', '{any.column} {cmp} ANY (ARRAY[{any.value}, {any.value}])',
    '{any.column} {cmp} ALL (ARRAY[{any.value}, {any.value}])', '{any} IS {not} DISTINCT FROM {any}');

sub pick_class { return pick_random(@CLASSES, qw(smallint smallint int int float num smallnum text date)) }

# $options{parameters} is the probability that a constant becomes a query parameter.
sub new
{
    my ($class, %options) = @_;
    return bless { tables => ['t'], may_fail => 0, states => {}, arguments => [], %options }, $class;
}

# Returns a reference to a random column of $class.
sub make_column
{
    my ($self, $class) = @_;
    return pick_random(@{ $self->{tables} }) . '.' . pick_random(get_column_names($class));
}

# Returns a random constant or parameter of $class.
sub make_value
{
    my ($self, $class) = @_;
    my ($literal, $type) = make_random_literal($class);

    return "${literal}::$type" unless random_bool($self->{parameters});
    push @{ $self->{arguments} }, [ $literal, $type ];
    return '$' . @{ $self->{arguments} };
}

# Returns a random expression of $class, nested at most $depth levels.
sub make_expression
{
    my ($self, $class, $depth) = @_;

    if ($class eq 'bool' && random_bool($depth > 0 ? 0.5 : 0.9)) {
        my $subject = pick_class();
        return $self->expand_template(pick_random(@GENERIC_PREDICATES) =~ s/\{any/{$subject/gr, $subject eq 'bool' ? -1 : $depth - 1);
    }
    return random_bool(0.85) ? $self->make_column($class) : $self->make_value($class) if $depth <= 0 || random_bool(0.25);

    my @templates = grep { $self->{may_fail} || !/^\d{4}\S+ / } @{ $TEMPLATES{$class} };
    my $template  = @templates && random_bool(0.8) ? pick_random(@templates) : pick_random(@GENERIC_TEMPLATES) =~ s/\{any/{$class/gr;

    $self->{states}{$_} = 1 for $template =~ s/^(\d{4}\S+) // ? split /,/, $1 : ();
    return $self->expand_template($template, $depth - 1);
}

# Replaces the placeholders of $template, with expressions nested at most $depth levels.
sub expand_template
{
    my ($self, $template, $depth) = @_;

    $template =~ s/@/pick_random(@{ $self->{tables} }) . '.'/ge;
    $template =~ s{\{(\w+)(?:\.(\w+))?\}}{
        my ($name, $leaf) = ($1, $2);
            $CHOICES{$name}    ? pick_random(@{ $CHOICES{$name} })
          : !$leaf            ? $self->make_expression($name, $depth)
          : $leaf eq 'column' ? $self->make_column($name)
          :                     $self->make_value($name)
    }ge;
    return "($template)";
}

1;
