/* SQL access to the client of YProxy, for test/t/store_profiles.pl. */
#include "proxy_client/conditional_put.h"
#include "proxy_client/object_ops.h"

#include "fmgr.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(test_proxy_get_version);
PG_FUNCTION_INFO_V1(test_proxy_put);

/* (key text) returns text: '' if there is no such object. */
Datum test_proxy_get_version(PG_FUNCTION_ARGS)
{
    const YzSmallObject *object = yz_proxy_get_object(text_to_cstring(PG_GETARG_TEXT_PP(0)));

    PG_RETURN_TEXT_P(cstring_to_text(object ? object->etag : YZ_PUT_IF_ABSENT));
}

/* (key text, data text, version text) returns boolean */
Datum test_proxy_put(PG_FUNCTION_ARGS)
{
    const char *data = text_to_cstring(PG_GETARG_TEXT_PP(1));

    PG_RETURN_BOOL(yz_proxy_put_object(text_to_cstring(PG_GETARG_TEXT_PP(0)), data,
                                       (int)strlen(data), text_to_cstring(PG_GETARG_TEXT_PP(2))));
}
