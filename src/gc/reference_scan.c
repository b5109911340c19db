/*
 * The mark phase of garbage collection. For each database in turn, the collector creates a DSM
 * segment with a ScanShared and a message queue, and starts a worker. The worker takes a snapshot,
 * and sends a record for:
 *
 * 1. Each remote chunk that the snapshot sees (YZ_GC_REFERENCED).
 * 2. Each remote chunk whose row is not dead to all snapshots (YZ_GC_VISIBLE).
 * 3. Each row of the expire index (YZ_GC_EXPIRED).
 *
 * A reference can move to a position that a scan has passed, when a table is cloned and then
 * dropped. The snapshot keeps the source's rows from becoming dead, so step 2 finds them. All scans
 * read the heaps, so a corrupted index cannot hide a reference.
 *
 * A reference can also be copied to a new database. CREATE DATABASE locks its template until it
 * commits, so the copy either was made after the template was scanned, and has no other reference,
 * or is in the next list of databases. The list is therefore read again until it has no new entry.
 *
 * The collector reads the worker's result from ScanShared after the worker has exited. Unless that
 * reports success or the database no longer exists, it raises an error, before anything is deleted.
 *
 * To trim an expire index, the queue is used in the other direction.
 */
#include "gc/reference_scan.h"

#include "access/xlog.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/dsm.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/encoding.h"
#include "base/fault_injection.h"
#include "bgworker/worker.h"
#include "catalog/expire_index.h"
#include "catalog/index_check.h"
#include "catalog/snapshot_age.h"
#include "catalog/virtual_index.h"
#include "ownership/location_history.h"

static constexpr Size QUEUE_BYTES = 256 * 1024;
static constexpr int MAX_MESSAGE_BYTES = 1024;
static constexpr int START_RETRY_DELAY_MS = 50;
static constexpr int MAX_START_ATTEMPTS = 200;

typedef enum ScanTask {
    TASK_SCAN_REFERENCES,  /* the worker sends records */
    TASK_TRIM_EXPIRE_INDEX /* the worker receives records */
} ScanTask;

/* The start of the shared segment; the queue follows. */
typedef struct ScanShared {
    ScanTask task;
    Oid database;

    /* The result, set by the worker. The error fields are valid unless `has_succeeded`. */
    bool has_succeeded;
    int sqlerrcode;
    char message[MAX_MESSAGE_BYTES];
    char detail[MAX_MESSAGE_BYTES];
    char hint[MAX_MESSAGE_BYTES];
} ScanShared;

/* One process's state for a task. `handle` is nullptr in the worker itself. */
typedef struct ScanWorker {
    dsm_segment *segment;
    ScanShared *shared;
    shm_mq_handle *queue;
    BackgroundWorkerHandle *handle;
} ScanWorker;

static shm_mq *get_queue(ScanShared *shared)
{
    return (shm_mq *)((char *)shared + MAXALIGN(sizeof(ScanShared)));
}

static void attach_queue(ScanWorker *worker, bool is_sender)
{
    shm_mq *queue = get_queue(worker->shared);

    if (is_sender)
        shm_mq_set_sender(queue, MyProc);
    else
        shm_mq_set_receiver(queue, MyProc);
    worker->queue = shm_mq_attach(queue, worker->segment, worker->handle);
}

/* Returns false if the receiver has detached. */
static bool try_send_record(ScanWorker *worker, const YzGcRecord *record)
{
    bytea *encoded = yz_gc_record_encode(record);
    shm_mq_result result =
        shm_mq_send(worker->queue, VARSIZE(encoded) - VARHDRSZ, VARDATA(encoded), false, false);

    pfree(encoded);
    return result == SHM_MQ_SUCCESS;
}

/* Returns false once the sender has detached. The strings are valid until the next call. */
static bool receive_record(ScanWorker *worker, YzGcRecord *record)
{
    Size size;
    void *data;

    CHECK_FOR_INTERRUPTS();
    if (shm_mq_receive(worker->queue, &size, &data, false) != SHM_MQ_SUCCESS)
        return false;
    yz_gc_record_decode(data, size, record);
    return true;
}

/* ---- The worker ---- */

static bool is_extension_installed(void)
{
    if (yz_expire_index_exists())
        return true;

    /* Treating this database as having no references would delete its objects. */
    if (OidIsValid(get_extension_oid("yezzey", true)))
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("extension \"yezzey\" is installed, but its catalogs are not in schema \"%s\"",
                   YZ_SCHEMA),
            errhint("Run ALTER EXTENSION yezzey UPDATE in that database."));
    return false;
}

static void send_record(ScanWorker *worker, const YzGcRecord *record)
{
    Assert(worker->shared->task == TASK_SCAN_REFERENCES);
    CHECK_FOR_INTERRUPTS();
    if (!try_send_record(worker, record))
        elog(ERROR, "could not send record to garbage collector: shared memory queue is detached");
}

/*
 * Sends a record of `kind` for each remote chunk that `snapshot` sees, or, if that is nullptr, that
 * is not dead.
 */
static void send_chunk_records(ScanWorker *worker, Snapshot snapshot, YzGcRecordKind kind)
{
    YzChunkScan scan;

    Assert(kind == (snapshot ? YZ_GC_REFERENCED : YZ_GC_VISIBLE));
    yz_chunk_scan_begin(&scan, YZ_ALL_STORAGES, snapshot);
    while (yz_chunk_scan_next(&scan))
        if (yz_chunk_has_driver(&scan.chunk, YZ_REMOTE_DRIVER))
            send_record(worker, &(YzGcRecord){.kind = kind, .path = scan.chunk.path});
    yz_chunk_scan_end(&scan);
}

static void send_database_records(void *argument)
{
    ScanWorker *worker = argument;
    YzExpireIndexScan expire_scan;

    if (!is_extension_installed())
        return;

    Snapshot snapshot = yz_get_latest_snapshot();
    send_chunk_records(worker, snapshot, YZ_GC_REFERENCED);
    send_chunk_records(worker, nullptr, YZ_GC_VISIBLE);

    /*
     * Scanned last, to include the row of any transaction that removed a reference during the scans
     * above.
     */
    yz_expire_index_scan_begin(&expire_scan);
    while (yz_expire_index_scan_next(&expire_scan))
        send_record(worker, &(YzGcRecord){.kind = YZ_GC_EXPIRED,
                                          .database = MyDatabaseId,
                                          .relid = expire_scan.relid,
                                          .expiry = expire_scan.expiry,
                                          .path = expire_scan.path});
    yz_expire_index_scan_end(&expire_scan);
    yz_check_snapshot_not_pruned(snapshot);
    UnregisterSnapshot(snapshot);
}

static void prepare_database(void *)
{
    if (RecoveryInProgress() || !yz_expire_index_exists())
        return;

    /* Refreshes the cached results, so that maintenance stops if an index has since lost rows. */
    yz_recheck_row_indexes();
    yz_location_history_check();
    yz_expire_index_update_lsns();
}

static void delete_received_paths(void *argument)
{
    MemoryContext record_context = AllocSetContextCreate(
        CurrentMemoryContext, "yezzey expire index trim", ALLOCSET_DEFAULT_SIZES);
    YzGcRecord record;

    while (yz_expire_index_exists() && receive_record(argument, &record)) {
        MemoryContext caller = MemoryContextSwitchTo(record_context);

        yz_expire_index_delete(record.path);
        MemoryContextSwitchTo(caller);
        MemoryContextReset(record_context);
    }
}

void yz_reference_scan_main(Datum segment_handle)
{
    ScanWorker worker = {.segment = dsm_attach(DatumGetUInt32(segment_handle))};
    ErrorData *error;

    if (!worker.segment)
        return;
    worker.shared = dsm_segment_address(worker.segment);
    attach_queue(&worker, worker.shared->task == TASK_SCAN_REFERENCES);
    yz_worker_connect(worker.shared->database);

    if (worker.shared->task == TASK_TRIM_EXPIRE_INDEX) {
        error = yz_try_in_transaction(delete_received_paths, &worker);
    } else {
        error = yz_try_in_transaction(prepare_database, nullptr);
        if (!error)
            error = yz_try_in_transaction(send_database_records, &worker);
    }

    if (error) {
        worker.shared->sqlerrcode = error->sqlerrcode;
        strlcpy(worker.shared->message, error->message, MAX_MESSAGE_BYTES);
        strlcpy(worker.shared->detail, error->detail ? error->detail : "", MAX_MESSAGE_BYTES);
        strlcpy(worker.shared->hint, error->hint ? error->hint : "", MAX_MESSAGE_BYTES);
    }
    worker.shared->has_succeeded = !error;
    shm_mq_detach(worker.queue);
}

/* ---- The collector ---- */

static void stop_worker(dsm_segment *, Datum handle)
{
    TerminateBackgroundWorker((BackgroundWorkerHandle *)DatumGetPointer(handle));
    pfree(DatumGetPointer(handle));
}

static BackgroundWorkerHandle *start_worker(dsm_segment *segment)
{
    for (int attempt = 0; attempt < MAX_START_ATTEMPTS; attempt++) {
        BackgroundWorkerHandle *handle = yz_worker_start(
            "yezzey census", "yz_reference_scan_main", UInt32GetDatum(dsm_segment_handle(segment)));

        if (handle)
            return handle;
        (void)WaitLatch(nullptr, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, START_RETRY_DELAY_MS,
                        PG_WAIT_EXTENSION);
        CHECK_FOR_INTERRUPTS();
    }
    ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
            errmsg("could not start a background worker for collection"),
            errhint("Retry the statement, or increase max_worker_processes."));
    pg_unreachable();
}

static ScanWorker begin_task(Oid database, ScanTask task)
{
    ScanWorker worker = {.segment = dsm_create(MAXALIGN(sizeof(ScanShared)) + QUEUE_BYTES, 0)};

    Assert(OidIsValid(database));
    worker.shared = dsm_segment_address(worker.segment);
    *worker.shared = (ScanShared){.task = task,
                                  .database = database,
                                  .sqlerrcode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                                  .message = "the worker exited prematurely; see the server log"};
    shm_mq_create(get_queue(worker.shared), QUEUE_BYTES);
    worker.handle = start_worker(worker.segment);
    on_dsm_detach(worker.segment, stop_worker, PointerGetDatum(worker.handle));
    attach_queue(&worker, task == TASK_TRIM_EXPIRE_INDEX);
    return worker;
}

static ScanShared end_task(ScanWorker *worker)
{
    Assert(worker->handle != nullptr);
    shm_mq_detach(worker->queue);
    WaitForBackgroundWorkerShutdown(worker->handle);

    ScanShared result = *worker->shared;
    dsm_detach(worker->segment);
    return result;
}

static bool has_database(List *databases, const YzDatabase *target)
{
    ListCell *cell;

    foreach (cell, databases) {
        const YzDatabase *database = lfirst(cell);

        if (database->oid == target->oid && database->row_xmin == target->row_xmin)
            return true;
    }
    return false;
}

/*
 * A worker's messages are in its database's encoding. Returns the prefix of `text` that is valid in
 * ours.
 */
static char *copy_valid_prefix(const char *text)
{
    return pnstrdup(text, yz_get_valid_prefix_length(text));
}

static void scan_database(const YzDatabase *database, Tuplesortstate *records)
{
    ScanWorker worker = begin_task(database->oid, TASK_SCAN_REFERENCES);
    YzGcRecord record;

    while (receive_record(&worker, &record))
        yz_gc_records_add(records, &record);

    ScanShared result = end_task(&worker);
    if (result.has_succeeded)
        return;

    /* A dropped database has no references. An altered one has a new xmin, and is scanned again. */
    List *current_databases = yz_list_databases();
    if (!has_database(current_databases, database)) {
        list_free_deep(current_databases);
        return;
    }

    ereport(ERROR, errcode(result.sqlerrcode),
            errmsg("collection stopped at database \"%s\": %s", NameStr(database->name),
                   copy_valid_prefix(result.message)),
            errdetail("Nothing was deleted.%s%s", result.detail[0] ? " " : "",
                      copy_valid_prefix(result.detail)),
            result.hint[0] ? errhint("%s", copy_valid_prefix(result.hint)) : 0);
}

void yz_gc_scan_references(Tuplesortstate *records)
{
    List *scanned_databases = NIL;
    bool has_new_database = true;

    while (has_new_database) {
        List *databases = yz_list_databases();
        ListCell *cell;

        yz_inject_fault("census-listed");
        has_new_database = false;
        foreach (cell, databases) {
            if (has_database(scanned_databases, lfirst(cell)))
                continue;
            scan_database(lfirst(cell), records);
            has_new_database = true;
        }
        scanned_databases = databases;
    }
}

void yz_gc_trim_expire_index(Oid database, Tuplesortstate *deleted_records)
{
    MemoryContext record_context = AllocSetContextCreate(
        CurrentMemoryContext, "yezzey expire index trim", ALLOCSET_DEFAULT_SIZES);
    ScanWorker worker = begin_task(database, TASK_TRIM_EXPIRE_INDEX);
    MemoryContext caller = MemoryContextSwitchTo(record_context);
    YzGcRecord record;

    tuplesort_rescan(deleted_records);
    while (yz_gc_records_next(deleted_records, &record) &&
           (record.database != database || try_send_record(&worker, &record)))
        MemoryContextReset(record_context);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(record_context);

    /* Remaining rows are harmless, and the next run removes them. */
    ScanShared result = end_task(&worker);
    if (!result.has_succeeded)
        ereport(LOG, errmsg("could not trim the expire index of database %u: %s", database,
                            result.message));
}
