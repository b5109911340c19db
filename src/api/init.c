/* The library's entry point: defines its settings and initializes each module. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "am/base/relation_kind.h"
#include "am/tableam/handler.h"
#include "api/ddl/catalog_privileges.h"
#include "api/ddl/file_swaps.h"
#include "api/functions/overloads.h"
#include "api/hooks.h"
#include "api/settings.h"
#include "base/compat.h"
#include "base/fault_injection.h"
#include "base/health.h"
#include "base/shmem.h"
#include "bgworker/launcher.h"
#include "bgworker/progress.h"
#include "catalog/catalog_access.h"
#include "catalog/commit_lsn.h"
#include "catalog/decoding.h"
#include "catalog/index_check.h"
#include "catalog/snapshot_age.h"
#include "gc/ddl_tracker.h"
#include "gc/gc_scheduler.h"
#include "gc/pin_scheduler.h"
#include "gc/retention.h"
#include "maintenance/scheduler.h"
#include "ownership/backup_tracker.h"
#include "ownership/ownership.h"
#include "planner/hooks.h"
#include "proxy_client/client.h"
#include "smgr/remote/remote.h"

PG_MODULE_MAGIC;

/* S3 Standard, in US dollars. */
static constexpr double DEFAULT_STORAGE_PRICE = 0.023;
static constexpr double MAX_STORAGE_PRICE = 1e9;

int yz_segment_index;
double yz_storage_price = DEFAULT_STORAGE_PRICE;

/* Equals default_version in yezzey.control. */
static constexpr char LIBRARY_VERSION[] = "1.1";
static char *library_version;

/* The catalogs that determine which rows and chunks an append-optimized table has. */
static const char *const ROW_CATALOG_NAMES[] = {"storage", "chunk", "stripe", "delta", "row_mark"};

/* Only a superuser can create an access method, and this lookup is cached on every version. */
static bool is_extension_installed(void)
{
    return SearchSysCacheExists1(AMNAME, CStringGetDatum(YZ_COLUMN_AM));
}

static void define_settings(void)
{
    DefineCustomStringVariable("yezzey.library_version", "The version of the loaded library.",
                               nullptr, &library_version, LIBRARY_VERSION, PGC_INTERNAL,
                               GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, nullptr, nullptr, nullptr);
    DefineCustomIntVariable("yezzey.segment_index", "This server's number in a sharded cluster.",
                            "The status functions report it as segindex.", &yz_segment_index, 0, 0,
                            PG_INT32_MAX, PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
    DefineCustomRealVariable(
        "yezzey.storage_price", "The price of the object store, per gigabyte and month.",
        "yezzey.tables computes the monthly cost from it.", &yz_storage_price,
        DEFAULT_STORAGE_PRICE, 0, MAX_STORAGE_PRICE, PGC_USERSET, 0, nullptr, nullptr, nullptr);
}

void _PG_init(void)
{
    if (!process_shared_preload_libraries_in_progress)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("yezzey must be loaded through shared_preload_libraries"),
                errhint("Add yezzey to shared_preload_libraries in postgresql.conf, and restart "
                        "the server."));

    define_settings();
    yz_shmem_init();
    yz_fault_injection_init();
    yz_catalog_init(is_extension_installed);
    yz_decoding_init();
    yz_index_check_init(ROW_CATALOG_NAMES, lengthof(ROW_CATALOG_NAMES));
    yz_snapshot_age_init();
    yz_proxy_init();
    yz_remote_init();
    yz_catalog_privileges_init();
    yz_file_swaps_init();
    yz_overloads_init();
    yz_am_init();
    yz_exec_init();
    yz_progress_init();
    yz_commit_lsn_init();
    yz_health_init();
    yz_server_id_init();
    yz_backup_horizon_init();
    yz_backup_tracker_init();
    yz_ownership_init();
    yz_retention_init();
    yz_ddl_tracker_init();
    yz_launcher_init();
    yz_pin_scheduler_init();
    yz_gc_scheduler_init();
    yz_maintenance_scheduler_init();
    yz_install_dispatch_hooks();
    MarkGUCPrefixReserved("yezzey");
}
