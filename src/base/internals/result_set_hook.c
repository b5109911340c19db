/* Relies on every protocol message passing through PqCommMethods->putmessage. */
#include "base/internals/result_set_hook.h"

/* No field of Port is used here, so the build need not depend on Kerberos's headers. */
#undef ENABLE_GSS

#include "libpq/libpq.h"

static constexpr char ROW_DESCRIPTION_MESSAGE = 'T';

static const PQcommMethods *next_methods;
static YzResultSetHook result_set_hook;

static int put_message(char type, const char *data, size_t size)
{
    if (type == ROW_DESCRIPTION_MESSAGE)
        result_set_hook();
    return next_methods->putmessage(type, data, size);
}

void yz_set_result_set_hook(YzResultSetHook hook)
{
    static PQcommMethods methods;

    Assert(hook != nullptr && result_set_hook == nullptr);
    result_set_hook = hook;
    next_methods = PqCommMethods;
    methods = *PqCommMethods;
    methods.putmessage = put_message;
    PqCommMethods = &methods;
}
