/* Parses an HTTP message: a header section, optionally followed by a body. */
#include "fault_proxy.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool has_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

const char *get_body(const char *message)
{
    const char *empty_line = strstr(message, "\r\n\r\n");

    assert(empty_line);
    return empty_line + strlen("\r\n\r\n");
}

const char *get_next_header(const char *line)
{
    line = strstr(line, "\r\n") + strlen("\r\n");
    return line[0] == '\r' ? nullptr : line;
}

const char *find_header_line(const char *message, const char *prefix)
{
    const char *line = get_next_header(message);

    while (line && !has_prefix(line, prefix))
        line = get_next_header(line);
    return line;
}

Field make_field(const char *start, const char *terminators)
{
    Field field;

    (void)snprintf(field.text, sizeof(field.text), "%.*s", (int)strcspn(start, terminators), start);
    return field;
}

Field get_header(const char *message, const char *name)
{
    for (const char *line = message; (line = get_next_header(line));) {
        if (has_prefix(line, name) && line[strlen(name)] == ':') {
            line += strlen(name) + 1;
            return make_field(line + strspn(line, " "), "\r");
        }
    }
    return (Field){};
}

bool has_header(const char *message, const char *name)
{
    return get_header(message, name).text[0] != '\0';
}

Field get_authorization_part(const char *request, const char *label)
{
    Field authorization = get_header(request, "Authorization");
    const char *start = strstr(authorization.text, label);

    return make_field(start ? start + strlen(label) : "", ", ");
}

Field get_path(const char *request)
{
    return make_field(request + strcspn(request, "/"), "? \r");
}

Field get_query(const char *request)
{
    const char *end = request + strcspn(request, "?\r");

    return make_field(*end == '?' ? end + 1 : "", " \r");
}

/* Returns the position just after the parameter `name` in `query`, or nullptr. */
static const char *find_parameter(const char *query, const char *name)
{
    for (; *query; query += strcspn(query, "&"), query += *query == '&') {
        if (strcspn(query, "=&") == strlen(name) && has_prefix(query, name))
            return query + strlen(name);
    }
    return nullptr;
}

long get_part_number(const char *request)
{
    Field query = get_query(request);
    const char *value = find_parameter(query.text, "partNumber");

    return value && *value ? strtol(value + 1, nullptr, 10) : 0;
}

Operation get_operation(const char *request)
{
    Field query = get_query(request);
    bool has_upload_id = find_parameter(query.text, "uploadId") != nullptr;

    if (has_prefix(request, "PUT "))
        return has_upload_id ? UPLOAD_PART : PUT_OBJECT;
    if (!has_prefix(request, "POST "))
        return OTHER_OPERATION;
    if (has_upload_id)
        return COMPLETE_UPLOAD;
    if (find_parameter(query.text, "uploads"))
        return CREATE_UPLOAD;
    return find_parameter(query.text, "delete") ? DELETE_OBJECTS : OTHER_OPERATION;
}

bool has_checksum(const char *request)
{
    return has_header(request, "Content-MD5") || find_header_line(request, "x-amz-checksum-sha") ||
           find_header_line(request, "x-amz-checksum-crc");
}

bool has_etag_condition(const char *request)
{
    return has_header(request, "If-Match") || has_header(request, "If-None-Match");
}
