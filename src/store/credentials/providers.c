#include "store/credentials/providers.h"

#include <jansson.h>
#include <stdio.h>

#include "store/iso_time.h"

static bool is_valid_header_value(const char *text)
{
    for (; *text; text++) {
        if (*text < ' ' || *text > '~')
            return false;
    }
    return true;
}

bool yz_credentials_copy_field(char *target, int capacity, const char *value)
{
    return yz_copy_trimmed(target, capacity, value ? value : "") && is_valid_header_value(target);
}

YzProviderResult yz_credentials_accept(const YzProviderContext *context, const char *source,
                                       const char *key_id, const char *secret, const char *token)
{
    YzCredentials *credentials = context->credentials;

    if (yz_credentials_copy_field(credentials->key_id, sizeof(credentials->key_id), key_id) &&
        credentials->key_id[0] &&
        yz_credentials_copy_field(credentials->secret, sizeof(credentials->secret), secret) &&
        credentials->secret[0] &&
        yz_credentials_copy_field(credentials->token, sizeof(credentials->token), token))
        return YZ_PROVIDER_FOUND;
    yz_store_set_error(context->error, YZ_STORE_NO_CREDENTIALS,
                       "The access key id or secret key from %s is missing or malformed.", source);
    return YZ_PROVIDER_FAILED;
}

YzProviderResult yz_credentials_accept_json(const YzProviderContext *context, const char *source,
                                            const json_t *root, const char *token_name)
{
    const char *expiration = json_string_value(json_object_get(root, "Expiration"));

    context->credentials->expiry_time = expiration ? yz_parse_iso_time(expiration) : 0;
    return yz_credentials_accept(context, source,
                                 json_string_value(json_object_get(root, "AccessKeyId")),
                                 json_string_value(json_object_get(root, "SecretAccessKey")),
                                 json_string_value(json_object_get(root, token_name)));
}

bool yz_credentials_read_token(const YzProviderContext *context, const char *path,
                               char token[YZ_SESSION_TOKEN_SIZE])
{
    char contents[YZ_SESSION_TOKEN_SIZE + 1] = "";
    FILE *file = fopen(path, "re");

    if (!file)
        return yz_store_set_error(context->error, YZ_STORE_NO_CREDENTIALS,
                                  "Could not open the token file \"%s\": %m.", path);
    (void)!fread(contents, 1, sizeof(contents) - 1, file);
    (void)fclose(file);
    return yz_credentials_copy_field(token, YZ_SESSION_TOKEN_SIZE, contents) ||
           yz_store_set_error(context->error, YZ_STORE_NO_CREDENTIALS,
                              "The file \"%s\" does not contain a valid token.", path);
}
