#include "common/aws_config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/location.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct SharedFile {
    const char *variable; /* the environment variable that overrides `default_path` */
    const char *default_path;
} SharedFile;

static const SharedFile credentials_file = {"AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"};
static const SharedFile config_file = {"AWS_CONFIG_FILE", "~/.aws/config"};

/* Collects the properties of the section "[kind name]", or "[name]". */
typedef struct SectionParser {
    const char *kind;
    const char *name;
    const char *property_prefix;
    YzBuffer *properties;

    FILE *file;
    char *line; /* the current one, at its full length */
    size_t line_capacity;
    bool is_in_section;
    YzBuffer parent; /* the property that the following, deeper lines are nested in */
    size_t parent_indentation;
} SectionParser;

const char *yz_get_environment(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : nullptr;
}

/* Returns whether `text` is `name` followed by the end of a section header. */
static bool is_section_name(const char *text, const char *name)
{
    if (strncmp(text, name, strlen(name)) != 0)
        return false;
    text += strlen(name);
    return text[strspn(text, BLANKS)] == ']';
}

static bool matches_section(const SectionParser *parser, const char *header)
{
    const char *text = header + 1 + strspn(header + 1, BLANKS);
    size_t kind_length = strlen(parser->kind);

    if (strncmp(text, parser->kind, kind_length) != 0 || !isblank((unsigned char)text[kind_length]))
        return is_section_name(text, parser->name);
    text += kind_length + strspn(text + kind_length, BLANKS);

    /* The AWS CLI quotes a name that has a space. */
    size_t length = strlen(parser->name);
    if (text[0] == '"' || text[0] == '\'')
        return strncmp(text + 1, parser->name, length) == 0 && text[length + 1] == text[0];
    return is_section_name(text, parser->name);
}

/*
 * inih's line reader. inih's limits on the length of a line and of a section name are fixed when it
 * is built, and tokens and profile names exceed them. Values and section names are therefore parsed
 * from `parser->line`. `target` receives only the start of the line, without the indentation, which
 * inih would treat as a continuation.
 */
static char *read_line(char *target, int capacity, void *context)
{
    SectionParser *parser = context;

    if (getline(&parser->line, &parser->line_capacity, parser->file) < 0)
        return nullptr;

    const char *start = parser->line;
    if (strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        start += strlen(BYTE_ORDER_MARK);
    start += strspn(start, BLANKS);
    if (start[0] == '[') {
        parser->is_in_section = matches_section(parser, start);
        parser->parent.size = 0;
    }

    /* If `target` were full, inih would call again for the rest of the line. */
    (void)snprintf(target, (size_t)capacity - 1, "%s", start);
    return target;
}

/* Appends the value of a "name = value" line. Only a command keeps its quotes and any comment. */
static void put_value(YzBuffer *properties, const char *line, bool is_command)
{
    const char *start = line + strcspn(line, "=:") + 1;
    const char *end = start;

    while (*end && (is_command || !strchr(";#", *end) || !isspace((unsigned char)end[-1])))
        end++;
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;

    size_t length = (size_t)(end - start);
    size_t quote_length = !is_command && length >= 2 && strchr("\"'", *start) && end[-1] == *start;

    yz_buffer_put_bytes(properties, start + quote_length, length - 2 * quote_length);
}

static int add_property(void *context, const char *, const char *name, const char *truncated_value)
{
    SectionParser *parser = context;
    size_t indentation = strspn(parser->line, BLANKS);
    YzBuffer full_name = {};

    if (!parser->is_in_section)
        return 1;
    if (indentation <= parser->parent_indentation)
        parser->parent.size = 0;
    yz_buffer_printf(&full_name, "%s%s%s", parser->property_prefix,
                     yz_buffer_get_text(&parser->parent), name);
    yz_buffer_put_string(parser->properties, full_name.data);
    put_value(parser->properties, parser->line, strcasecmp(name, "credential_process") == 0);
    yz_buffer_free(&full_name);

    if (parser->parent.size == 0 && truncated_value[0] == '\0') {
        yz_buffer_printf(&parser->parent, "%s.", name);
        parser->parent_indentation = indentation;
    }
    return 1;
}

static void append_home_directory(YzBuffer *path)
{
    struct passwd entry;
    struct passwd *result = nullptr;
    char strings[4096];

    if (yz_get_environment("HOME"))
        yz_buffer_printf(path, "%s", yz_get_environment("HOME"));
    else if (getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &result) == 0 && result)
        yz_buffer_printf(path, "%s", result->pw_dir);
}

static YzBuffer get_shared_file_path(const SharedFile *file)
{
    const char *name = yz_get_environment(file->variable);
    YzBuffer path = {};

    if (!name)
        name = file->default_path;
    if (strncmp(name, "~/", 2) == 0) {
        append_home_directory(&path);
        name++;
    }
    yz_buffer_printf(&path, "%s", name);
    return path;
}

YzBuffer yz_aws_get_credentials_path(void)
{
    return get_shared_file_path(&credentials_file);
}

static bool read_section(const SharedFile *file, SectionParser parser, YzStoreError *error)
{
    YzBuffer path = get_shared_file_path(file);
    bool succeeded = true;

    parser.file = fopen(path.data, "re");
    if (parser.file) {
        ini_parse_stream(read_line, &parser, add_property, &parser);
        (void)fclose(parser.file);
    } else if (errno != ENOENT && errno != ENOTDIR &&
               (yz_get_environment(file->variable) || access(path.data, F_OK) == 0)) {
        /* An inaccessible home directory, such as root's, is not an error. */
        succeeded = yz_store_set_error(error, YZ_STORE_NO_CREDENTIALS, "Could not read \"%s\": %m.",
                                       path.data);
    }
    free(parser.line);
    yz_buffer_free(&parser.parent);
    yz_buffer_free(&path);
    return succeeded;
}

/*
 * Appends `credentials` to `profile`. All keys come from one file: a session token from the config
 * file must not be combined with keys from the credentials file.
 */
static void merge_credentials(YzAwsProfile *profile, const YzAwsProfile *credentials)
{
    static const char *const names[] = {"aws_access_key_id", "aws_secret_access_key",
                                        "aws_session_token"};

    if (yz_aws_profile_get(credentials, names[0]) || yz_aws_profile_get(credentials, names[1])) {
        for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
            yz_buffer_put_string(&profile->properties, names[i]);
            yz_buffer_put_string(&profile->properties, "");
        }
    }
    yz_buffer_append(&profile->properties, credentials->properties.data,
                     credentials->properties.size);
}

static const char *get_selected_profile_name(void)
{
    static thread_local char trimmed[YZ_SETTING_SIZE];
    const char *name = yz_get_environment("AWS_PROFILE");

    if (!name)
        return "default";
    return yz_copy_trimmed(trimmed, sizeof(trimmed), name) ? trimmed : name;
}

bool yz_aws_profile_read(YzAwsProfile *profile, const char *name, YzStoreError *error)
{
    YzAwsProfile credentials = {};
    YzBuffer services = {};

    name = name ? name : get_selected_profile_name();
    *profile = (YzAwsProfile){name};

    bool succeeded =
        read_section(&config_file, (SectionParser){"profile", name, "", &profile->properties},
                     error) &&
        read_section(&credentials_file,
                     (SectionParser){"profile", name, "", &credentials.properties}, error);
    merge_credentials(profile, &credentials);

    const char *services_name = yz_aws_profile_get(profile, "services");
    if (succeeded && services_name)
        succeeded =
            read_section(&config_file,
                         (SectionParser){"services", services_name, "services.", &services}, error);
    yz_buffer_append(&profile->properties, services.data, services.size);
    yz_buffer_free(&services);
    yz_aws_profile_free(&credentials);
    return succeeded;
}

void yz_aws_profile_free(YzAwsProfile *profile)
{
    yz_buffer_free(&profile->properties);
}

const char *yz_aws_profile_get(const YzAwsProfile *profile, const char *property)
{
    YzBufferReader reader =
        yz_buffer_make_reader(profile->properties.data, profile->properties.size);
    const char *result = "";

    while (reader.remaining_size > 0) {
        const char *name = yz_buffer_get_string(&reader);
        const char *value = yz_buffer_get_string(&reader);

        if (strcasecmp(name, property) == 0)
            result = value;
    }
    return result[0] ? result : nullptr;
}

bool yz_aws_option_is_true(const YzAwsProfile *profile, const char *variable, const char *property)
{
    const char *value = yz_get_environment(variable);

    if (!value)
        value = yz_aws_profile_get(profile, property);
    return value && strcasecmp(value, "true") == 0;
}

const char *yz_aws_find_endpoint(const YzAwsProfile *profile, YzAwsService service,
                                 const char **origin)
{
    bool is_s3 = service == YZ_AWS_S3;
    const char *variable = is_s3 ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS";
    const char *property = is_s3 ? "services.s3.endpoint_url" : "services.sts.endpoint_url";
    const char *const candidates[][2] = {
        {variable, yz_get_environment(variable)},
        {"AWS_ENDPOINT_URL", yz_get_environment("AWS_ENDPOINT_URL")},
        {"The endpoint_url of the profile's services", yz_aws_profile_get(profile, property)},
        {"The profile's endpoint_url", yz_aws_profile_get(profile, "endpoint_url")},
    };

    if (yz_aws_option_is_true(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                              "ignore_configured_endpoint_urls"))
        return nullptr;
    for (size_t i = 0; i < sizeof(candidates) / sizeof(*candidates); i++) {
        if (candidates[i][1]) {
            *origin = candidates[i][0];
            return candidates[i][1];
        }
    }
    return nullptr;
}

const char *yz_aws_get_dns_suffix(const char *region)
{
    static const char *const partitions[][2] = {
        {"cn-", "amazonaws.com.cn"},    {"eusc-", "amazonaws.eu"},
        {"us-iso-", "c2s.ic.gov"},      {"us-isob-", "sc2s.sgov.gov"},
        {"eu-isoe-", "cloud.adc-e.uk"}, {"us-isof-", "csp.hci.ic.gov"},
    };

    for (size_t i = 0; i < sizeof(partitions) / sizeof(*partitions); i++) {
        if (strncasecmp(region, partitions[i][0], strlen(partitions[i][0])) == 0)
            return partitions[i][1];
    }
    return "amazonaws.com";
}
