#include "base/fault_injection.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/guc.h"

static constexpr int FAULT_ADVISORY_LOCK = 7979;

static char *debug_fault_setting;

void yz_inject_fault(const char *point_name)
{
    if (likely(debug_fault_setting[0] == '\0'))
        return;

    size_t name_length = strlen(point_name);
    if (strncmp(debug_fault_setting, point_name, name_length) != 0 ||
        debug_fault_setting[name_length] != ':')
        return;

    const char *action = debug_fault_setting + name_length + 1;
    if (strcmp(action, "crash") == 0) {
        kill(MyProcPid, SIGKILL);
    } else if (strcmp(action, "wait") == 0) {
        LOCKTAG tag;

        SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, FAULT_ADVISORY_LOCK, 1);
        LockAcquire(&tag, ShareLock, false, false);
        LockRelease(&tag, ShareLock, false);
    } else {
        elog(ERROR, "injected fault at \"%s\"", point_name);
    }
}

void yz_fault_injection_init(void)
{
    DefineCustomStringVariable("yezzey.debug_fault", "Stops at a named point, for tests.",
                               "Written as name:error, name:crash or name:wait.",
                               &debug_fault_setting, "", PGC_SUSET, GUC_NOT_IN_SAMPLE, nullptr,
                               nullptr, nullptr);
}
