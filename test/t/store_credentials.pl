# Each credential provider, against a mock service on loopback that returns MinIO's credentials.
use strict;
use warnings;

use File::Spec;
use POSIX 'strftime';
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Io;
use Yezzey::FaultProxy;

# The owner's heartbeat writes to the store, and a denied request makes it fetch credentials again.
my $READ_WRITE_POLICY =
  '{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": ["s3:*"], "Resource": ["arn:aws:s3:::*"]}]}';

my $minio                 = Yezzey::Minio->start;
my $fault_proxy           = Yezzey::FaultProxy->start($minio);
my $mock_service          = Yezzey::FaultProxy->start;
my $node                  = create_node('main', store => $fault_proxy,
    conf => "yezzey.cache_size = 0\nyezzey.retry_timeout = 20s");
my $expected_checksum     = create_random_table($node, 'random_rows', 1);
my $scan_query            = make_checksum_query('random_rows');
my $home                  = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir());
my %root_credentials      = $minio->credentials;
my @temporary_credentials = map { +{ $minio->create_policy_credentials($READ_WRITE_POLICY) } } 1 .. 2;
my $errors                = '';

# Writes $text to the file $name in the server's home directory, and returns its path.
sub write_file
{
    my ($name, $text) = @_;

    unlink "$home/$name";
    append_to_file("$home/$name", $text);
    return "$home/$name";
}

# Restarts the server with only %variables. The metadata and STS endpoints default to the mock service.
sub restart_with_env
{
    my (%variables) = @_;
    my %before = $node->env;

    $node->stop;
    $node->set_env(map({ $_ => undef } keys %before),
        HOME => $home, AWS_EC2_METADATA_DISABLED => 'true',
        AWS_EC2_METADATA_SERVICE_ENDPOINT => $mock_service->endpoint,
        AWS_ENDPOINT_URL_STS => $mock_service->endpoint . '/sts', %variables);
    $node->start;
    return;
}

sub check_scan_result { return is($node->run_sql($scan_query), $expected_checksum, $_[0]) }

# Tests that a scan fails with an authorization error that matches $cause.
sub check_scan_rejected
{
    my ($cause, $name) = @_;
    my $error = $node->get_sql_error($scan_query);

    $errors .= $error;
    return like($error, qr/28000.*$cause.*HINT/s, $name);
}

# Scans the table, and returns true if the last read was signed with $credentials.
sub is_signed_with
{
    my ($credentials) = @_;

    $fault_proxy->reset_state;
    $node->run_sql($scan_query) eq $expected_checksum or die 'incorrect checksum';
    return ($fault_proxy->get_requests(qr/$DATA_READ/))[-1] =~ /Credential=\Q$credentials->{AWS_ACCESS_KEY_ID}/;
}

sub format_expiration { return strftime('%Y-%m-%dT%H:%M:%SZ', gmtime(time + $_[0])) }

sub format_as_json
{
    my ($credentials, $lifetime_seconds) = @_;
    return sprintf '{"AccessKeyId": "%s", "SecretAccessKey": "%s", "Token": "%s", "Expiration": "%s"}',
      @$credentials{qw(AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN)}, format_expiration($lifetime_seconds);
}

sub format_as_ini
{
    my ($credentials) = @_;
    return join '', map { lc($_) . " = $credentials->{$_}\n" } sort keys %$credentials;
}

# ---- The environment ----

restart_with_env();
check_scan_rejected(qq{No credentials were found.*"$home/.aws/credentials": No such file},
    'without credentials, the error names the credentials file');
restart_with_env(%root_credentials, AWS_SECRET_ACCESS_KEY => 'mistyped-secret');
check_scan_rejected('SignatureDoesNotMatch', 'a wrong secret key is rejected');
restart_with_env($minio->create_read_only_credentials);
check_scan_result('read-only credentials can read');
like($node->get_sql_error("INSERT INTO random_rows SELECT * FROM random_rows"), qr/could not write.*AccessDenied/s,
    'read-only credentials cannot write');
restart_with_env(%{ $temporary_credentials[0] });
ok(is_signed_with($temporary_credentials[0]), 'a session token in the environment is used');

$fault_proxy->inject_error(400, 'InvalidToken', match => $DATA_READ, times => -1,
    message => $temporary_credentials[0]{AWS_SESSION_TOKEN});
check_scan_rejected('InvalidToken', "an invalid token is reported when the store's message quotes it");
$fault_proxy->reset_state;

# ---- Shared files ----

mkdir "$home/.aws";
write_file('.aws/credentials', "[production]\n" . format_as_ini(\%root_credentials));
restart_with_env();
check_scan_rejected('has no aws_access_key_id under .default.', 'a file without the default profile is reported');

write_file('.aws/credentials', "[default]\n" . format_as_ini(\%root_credentials));
restart_with_env();
check_scan_result('the default profile is used');

restart_with_env(AWS_PROFILE => 'lake', AWS_SHARED_CREDENTIALS_FILE => "$home/keys");
check_scan_rejected('AWS_PROFILE names "lake"', 'a missing profile is reported');
write_file('keys', "\xef\xbb\xbf# saved on Windows\n[default]\naws_access_key_id=other\n\n[ lake ]\n" .
    format_as_ini($temporary_credentials[0]) =~ s/^(\w+) = (.*)\n/  \U$1\E=$2 # the lake \r\n/gmr);
wait_until('the file is read', sub { !$node->get_sql_error($scan_query) });
ok(is_signed_with($temporary_credentials[0]),
    'a profile with a byte order mark, CRLF, capitals, comments and extra spaces is parsed');

write_file('keys', "[lake]\n" . format_as_ini($temporary_credentials[1]));
$fault_proxy->inject_error(403, 'InvalidAccessKeyId', match => $temporary_credentials[0]{AWS_ACCESS_KEY_ID},
    times => -1);
check_scan_result('a revoked key causes the file to be read again');
ok(is_signed_with($temporary_credentials[1]), 'the new key is used afterwards');

unlink "$home/.aws/credentials";
write_file('.aws/config', "[profile lake]\nregion = us-east-1\n" . format_as_ini(\%root_credentials));
restart_with_env(AWS_PROFILE => 'lake');
check_scan_result('a profile in the config file is used');
unlink "$home/.aws/config";

# ---- Web identity ----

# Makes the mock STS exchange the token $identity for $credentials, valid for $lifetime_seconds.
sub mock_web_identity
{
    my ($identity, $credentials, $lifetime_seconds) = @_;

    return $mock_service->inject_response(200, sprintf(
        '<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>'
          . '<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken>'
          . '<Expiration>%s</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>',
        @$credentials{qw(AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN)}, format_expiration($lifetime_seconds)),
        match => "^POST /sts .*RoleArn=arn%3Arole.*WebIdentityToken=$identity\$", times => -1);
}

mock_web_identity('first-identity',  $temporary_credentials[0], 3);
mock_web_identity('second-identity', $temporary_credentials[1], 3600);
restart_with_env(AWS_ROLE_ARN => 'arn:role', AWS_WEB_IDENTITY_TOKEN_FILE => write_file('identity', "first-identity\n"));
ok(is_signed_with($temporary_credentials[0]), 'a web identity token is exchanged for credentials');
write_file('identity', 'second-identity');
wait_until('the credentials are refreshed', sub { is_signed_with($temporary_credentials[1]) });
pass('the token file is read and exchanged again before the credentials expire');

$mock_service->reset_state;
$mock_service->inject_response(400,
    "<ErrorResponse><Error><Code>$_</Code></Error></ErrorResponse>") for qw(Throttling IDPCommunicationError);
mock_web_identity('second-identity', $temporary_credentials[1], 3600);
restart_with_env(AWS_ROLE_ARN => 'arn:role', AWS_WEB_IDENTITY_TOKEN_FILE => "$home/identity");
ok(is_signed_with($temporary_credentials[1]), "STS's transient errors are retried although their status is 400");

# ---- Roles and processes in profiles ----

# Restarts with a config file whose profile "lake" begins with $text, and with MinIO as STS.
sub restart_with_profile
{
    my ($text, %variables) = @_;

    write_file('.aws/config', "[profile lake]\n$text");
    return restart_with_env(AWS_PROFILE => 'lake', AWS_ENDPOINT_URL_STS => $minio->endpoint, %variables);
}

# Reads the table, and returns the access key id that signed for it.
sub get_signing_key
{
    $fault_proxy->reset_state;
    $node->run_sql($scan_query) eq $expected_checksum or die 'incorrect checksum';
    return (($fault_proxy->get_requests(qr/$DATA_READ/))[-1] =~ /Credential=(\w+)/)[0];
}

# Makes the mock STS return $credentials when $caller assumes a role that matches the pattern $role.
sub mock_assume_role
{
    my ($role, $caller, $credentials) = @_;

    return $mock_service->inject_response(200, sprintf(
        '<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId>'
          . '<SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken>'
          . '</Credentials></AssumeRoleResult></AssumeRoleResponse>',
        @$credentials{qw(AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN)}),
        match => "Credential=$caller->{AWS_ACCESS_KEY_ID}/[^ ]*/sts/.*Action=AssumeRole&.*RoleArn=$role", times => -1);
}

my $role         = "role_arn = arn:aws:iam::123456789012:role/lake\n";
my $long_name    = 'a-profile-name-that-is-longer-than-the-section-names-of-inih';
my %mock_sts_env = (AWS_ENDPOINT_URL_STS => $mock_service->endpoint . '/sts');

restart_with_profile("${role}source_profile = lake\n" . format_as_ini(\%root_credentials));
isnt(get_signing_key(), $root_credentials{AWS_ACCESS_KEY_ID},
    "a profile with keys and a role signs as the role, from MinIO's STS");

$mock_service->reset_state;
mock_assume_role('inner', \%root_credentials, $temporary_credentials[0]);
mock_assume_role('outer.*DurationSeconds=900&ExternalId=a%26b', $temporary_credentials[0], $temporary_credentials[1]);
restart_with_profile("role_arn = outer\nexternal_id = a&b\nduration_seconds = 900\nsource_profile = $long_name-1\n"
      . "[profile $long_name-1]\nrole_arn = inner\nsource_profile = $long_name-2\n"
      . "[profile $long_name-2]\n" . format_as_ini(\%root_credentials), %mock_sts_env);
ok(is_signed_with($temporary_credentials[1]), 'a chain of roles is assumed through profiles with long names');

$mock_service->inject_response(200, format_as_json($temporary_credentials[0], 3600), match => '^GET /agent ',
    times => -1);
restart_with_profile("role_arn = outer\nexternal_id = a&b\nduration_seconds = 900\ncredential_source = EcsContainer\n",
    %mock_sts_env, AWS_CONTAINER_CREDENTIALS_FULL_URI => $mock_service->endpoint . '/agent');
ok(is_signed_with($temporary_credentials[1]), "a role is assumed with a container's credentials");

mock_web_identity('second-identity', $temporary_credentials[0], 3600);
restart_with_profile("role_arn = arn:role\nweb_identity_token_file = $home/identity\n", %mock_sts_env);
ok(is_signed_with($temporary_credentials[0]), 'a web identity in a profile is used');

sub format_as_process_output { return format_as_json(@_) =~ s/"Token"/"Version": 1, "SessionToken"/r }

write_file('process #1', format_as_process_output($temporary_credentials[0], 3));
restart_with_profile(qq{credential_process = "cat" "$home/process #1"\n});
ok(is_signed_with($temporary_credentials[0]), 'the output of a credential process is used');
rename write_file('next', format_as_process_output($temporary_credentials[1], 3600)), "$home/process #1" or die $!;
wait_until('the credentials are refreshed', sub { is_signed_with($temporary_credentials[1]) });

$mock_service->reset_state;
$mock_service->inject_response(403, '<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>',
    times => -1);
restart_with_profile('', %mock_sts_env);
for my $case (
    [ $role . format_as_ini(\%root_credentials),
                                         'STS answered HTTP 403 AccessDenied' ],
    [ $role,                                                   'no credentials to assume it with' ],
    [ "${role}source_profile = absent\n",                      'no credentials to assume it with' ],
    [ "${role}source_profile = b\n[profile b]\n${role}source_profile = lake\n", 'cycle' ],
    [ "${role}source_profile = b\ncredential_source = Environment\n", 'both source_profile and' ],
    [ "${role}credential_source = Elsewhere\n",                'other than Environment' ],
    [ "${role}mfa_serial = device\n" . format_as_ini(\%root_credentials),         'mfa_serial' ],
    [ "sso_session = company\n",                               'single sign-on.*export-credentials' ],
    [ "credential_process = echo mistyped-secret >&2; exit 3\n", 'exit status 3' ],
    [ "credential_process = echo mistyped-secret\n",           'not JSON' ],
    [ "credential_process = yes\n",                            'bytes of output' ])
{
    my ($text, $cause) = @$case;

    write_file('.aws/config', "[profile lake]\n$text");
    wait_until("the error says '$cause'", sub { $node->get_sql_error($scan_query) =~ /$cause/ });
    check_scan_rejected($cause, "an invalid profile is rejected: $cause");
}

# ---- The endpoint and region of a profile ----

# The environment names a loopback proxy, so that a request for AWS could not leave this machine.
restart_with_profile('endpoint_url = ' . $fault_proxy->endpoint . "\nregion = eu-south-2\n" . format_as_ini(\%root_credentials),
    https_proxy => $mock_service->endpoint);
$node->alter_system('yezzey.s3_endpoint' => '');
is(get_signing_key(), $root_credentials{AWS_ACCESS_KEY_ID}, "the profile's endpoint is used");
like(($fault_proxy->get_requests(qr/$DATA_READ/))[-1], qr{/eu-south-2/s3/}, "the profile's region is used");
$node->alter_system('yezzey.s3_endpoint' => $fault_proxy->endpoint);
unlink "$home/.aws/config";

# ---- A container ----

my %agent_rule = (match => '^GET /agent .*Authorization: agent-token', times => -1);

$mock_service->reset_state;
$mock_service->inject_response(500, '', %agent_rule, times => 2);
$mock_service->inject_response(200, format_as_json($temporary_credentials[0], 3600), %agent_rule);
restart_with_env(AWS_CONTAINER_CREDENTIALS_FULL_URI => $mock_service->endpoint . '/agent',
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE => write_file('agent', "agent-token\n"));
ok(is_signed_with($temporary_credentials[0]), 'container credentials are fetched after transient failures');

$mock_service->reset_state;
$mock_service->inject_response(200, format_as_json($temporary_credentials[1], 3600), %agent_rule);
$fault_proxy->inject_error(400, 'ExpiredToken', match => $temporary_credentials[0]{AWS_ACCESS_KEY_ID}, times => -1);
check_scan_result('a scan succeeds after the store reports expired credentials');
ok(is_signed_with($temporary_credentials[1]), 'expired credentials are replaced');

# ---- An instance role ----

my $roles_request = '^GET /latest/meta-data/iam/security-credentials/';

# Makes the mock metadata service return $credentials once, valid for $lifetime_seconds.
sub mock_instance_role
{
    my ($credentials, $lifetime_seconds) = @_;

    $mock_service->inject_response(200, 'session', match => '^PUT /latest/api/token .*ttl-seconds');
    $mock_service->inject_response(200, "the-role\n", match => "$roles_request .*metadata-token: session");
    $mock_service->inject_response(200, format_as_json($credentials, $lifetime_seconds),
        match => "${roles_request}the-role .*metadata-token: session");
    return;
}

$mock_service->reset_state;
mock_instance_role($temporary_credentials[0], 4);
mock_instance_role($temporary_credentials[1], 3600);
restart_with_env(AWS_EC2_METADATA_DISABLED => 'false');
$node->run_sql($scan_query);
wait_until('the credentials are refreshed', sub { is_signed_with($temporary_credentials[1]) });
is($mock_service->get_counter('requests'), 6, 'an instance role is fetched and refreshed, and not for each query');

$node->alter_system('yezzey.s3_region' => 'eu-north-1');
$fault_proxy->reset_state;
check_scan_result('a scan succeeds with yezzey.s3_region set');
like(($fault_proxy->get_requests(qr/$DATA_READ/))[-1], qr{/eu-north-1/s3/aws4_request},
    'requests are signed for yezzey.s3_region');

my $exposed_text = $errors . slurp_file($node->logfile) . $node->run_sql('SELECT setting FROM pg_settings');
my @secrets = ('mistyped-secret', 'first-identity', 'agent-token', $root_credentials{AWS_SECRET_ACCESS_KEY},
    map { ($_->{AWS_SECRET_ACCESS_KEY}, substr $_->{AWS_SESSION_TOKEN}, 40, 60) } @temporary_credentials);
is(scalar(grep { index($exposed_text, $_) >= 0 } @secrets), 0, 'no secret is in an error, the log or a setting');
done_testing;
