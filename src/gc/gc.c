/*
 * A mark-and-sweep collection of objects. A cluster-wide lock admits one run at a time. Its safety
 * depends on the order of these steps:
 *
 * 1. Record which transactions are running. Only those, and later ones, can add a reference to an
 *    unreferenced object, so their objects are kept.
 * 2. Scan the references of every database (reference_scan.c), list the store, and read the
 *    previous run's candidates. All of these become records in one sort.
 * 3. Flush WAL, so that a crash cannot undo a commit that the scan saw.
 * 4. Combine each object's records, and classify it. An unreferenced object is kept as a candidate
 *    if there is a retention reason (retention.c), and otherwise joins a batch.
 * 5. Before each batch is deleted, read the retention state again and recheck its objects.
 * 6. Replace the candidate file, and remove the deleted objects from the expire indexes.
 *
 * An error before step 5 deletes nothing. After a later one, the next run repeats what is left.
 */
#include "gc/gc.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/advisory_lock.h"
#include "base/fault_injection.h"
#include "base/health.h"
#include "bgworker/progress.h"
#include "gc/candidate_file.h"
#include "gc/copy_detection.h"
#include "gc/ddl_tracker.h"
#include "gc/reference_scan.h"
#include "gc/retention.h"
#include "gc/running_xacts.h"
#include "gc/summary.h"
#include "proxy_client/client.h"

static constexpr int DELETE_BATCH_SIZE = 1000;
static constexpr int64 MIN_DELETE_BACKOFF_US = USECS_PER_MINUTE;
static constexpr int MAX_BACKOFF_DOUBLINGS = 10;

/* The combined records of one object or unfinished upload. */
typedef struct ObjectState {
    YzGcRecord candidate; /* written to the candidate file if the object is kept */
    YzObjectName name;
    bool is_stored;
    bool is_referenced;
    bool is_visible;
    bool was_candidate;         /* the previous run found it unreferenced */
    bool is_in_scope;           /* YzGcOptions lets this run report and delete it */
    YzLsnTimestamp last_expiry; /* the latest of its expire-index rows */
    List *expired_in_databases; /* databases whose expire index lists it */
} ObjectState;

typedef struct GcRun {
    const YzGcOptions *options;
    HTAB *tables;   /* the OIDs in options->tables */
    HTAB *storages; /* the storage ids of those tables */
    bool in_recovery;
    YzRunningXacts running_xacts;
    YzSystemIdHistory system_ids;
    YzLsnTimestamp now; /* when the reference scan ended */
    YzLsnTimestamp last_unrecorded_drop;
    YzRetentionState *retention; /* nullptr until get_retention_state is called */
    bool has_advanced_token;
    int64 stored_bytes;
    YzGcSummary summary;

    YzCopyDetector copy_detector;

    Tuplesortstate *records;
    YzGcCandidateFile *candidate_file; /* the new file; nullptr in recovery */

    Tuplesortstate *deleted_records; /* expire-index rows to remove */
    List *databases_to_trim;

    MemoryContext run_context;
    MemoryContext batch_context;
    List *batch; /* of ObjectState */
} GcRun;

/* ---- Gathering ---- */

static HTAB *create_set(const char *name, Size key_size)
{
    HASHCTL control = {.keysize = key_size, .entrysize = key_size, .hcxt = CurrentMemoryContext};

    return hash_create(name, 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static void build_scope_sets(GcRun *run)
{
    ListCell *cell;

    run->tables = create_set("yezzey collected tables", sizeof(Oid));
    run->storages = create_set("yezzey collected storages", sizeof(int64));
    foreach (cell, run->options->tables) {
        int64 storage_id = run->options->get_storage_id(lfirst_oid(cell));

        hash_search(run->tables, &lfirst_oid(cell), HASH_ENTER, nullptr);
        hash_search(run->storages, &storage_id, HASH_ENTER, nullptr);
    }
}

/* A YzListVisitor. Ignores a key that is not a yezzey object name. */
static bool add_listed_object(void *argument, const YzListedObject *listed)
{
    GcRun *run = argument;
    YzGcRecord record = {.kind = YZ_GC_STORED,
                         .bytes = Max(listed->size, 0),
                         .path = listed->key,
                         .upload_id = listed->upload_id};
    YzObjectName name;

    if (yz_object_name_parse(listed->key, &name)) {
        yz_gc_records_add(run->records, &record);
        run->stored_bytes += record.bytes;
        yz_copy_detector_check_object(&run->copy_detector, &name);
    }
    return true;
}

static void read_candidate_file(GcRun *run)
{
    YzGcCandidateFile *file = yz_candidate_file_open(&run->system_ids);
    YzGcRecord record;

    while (file && yz_candidate_file_next(file, &record))
        yz_gc_records_add(run->records, &record);
}

/* Reads the state on first use, which saves two round trips in a run that finds no garbage. */
static const YzRetentionState *get_retention_state(GcRun *run)
{
    if (run->retention)
        return run->retention;

    MemoryContext caller = MemoryContextSwitchTo(run->run_context);

    run->retention = yz_retention_read_state();
    if (run->in_recovery) {
        /* A promotion after the reference scan must not allow this run to delete. */
        run->retention->in_recovery = true;
        run->retention->owns_prefix = false;
    } else if (run->retention->needs_registration) {
        yz_ownership_register(true);
        run->retention = yz_retention_read_state();
    }
    MemoryContextSwitchTo(caller);
    return run->retention;
}

/* ---- Outcomes ---- */

static bool is_upload(const ObjectState *object)
{
    return object->candidate.upload_id[0] != '\0';
}

static void report_object(const GcRun *run, const ObjectState *object, bool is_deleted,
                          const char *reason)
{
    if (!run->options->report || !object->is_in_scope)
        return;
    run->options->report(run->options->argument, object->candidate.path, object->candidate.bytes,
                         is_deleted,
                         is_upload(object) ? psprintf("unfinished upload: %s", reason) : reason);
}

/* Reports that `object` is kept for `reason`, and writes it to the candidate file. */
static void keep_object(GcRun *run, ObjectState *object, const char *reason)
{
    Assert(reason != nullptr);
    report_object(run, object, false, reason);
    if (!run->in_recovery)
        yz_gc_summary_add(&run->summary, get_retention_state(run), &object->name,
                          &object->candidate);

    /*
     * A pinned writer may still reference the object, so without an expire-index row this run's LSN
     * is not a bound on its expiry.
     */
    if (!run->candidate_file ||
        (!object->expired_in_databases &&
         yz_retention_is_writer_pinned(get_retention_state(run), &object->name)))
        return;
    object->candidate.reason = reason;
    yz_candidate_file_append(run->candidate_file, &object->candidate);
}

/* Queues the expire-index rows of `object`, which is no longer in the store, for removal. */
static void schedule_expire_index_trim(GcRun *run, const ObjectState *object)
{
    ListCell *cell;

    foreach (cell, object->expired_in_databases) {
        MemoryContext caller = MemoryContextSwitchTo(run->run_context);

        run->databases_to_trim = list_append_unique_oid(run->databases_to_trim, lfirst_oid(cell));
        MemoryContextSwitchTo(caller);
        yz_gc_records_add(run->deleted_records, &(YzGcRecord){.database = lfirst_oid(cell),
                                                              .path = object->candidate.path});
    }
}

/* `delete_error` is nullptr if `object` was deleted. */
static void record_delete_result(GcRun *run, ObjectState *object, const char *delete_error)
{
    YzGcRecord *candidate = &object->candidate;

    if (!delete_error) {
        report_object(run, object, true, "nothing needs it");
        schedule_expire_index_trim(run, object);
        return;
    }
    candidate->retry_at =
        GetCurrentTimestamp() +
        (MIN_DELETE_BACKOFF_US << Min(candidate->delete_error_count, MAX_BACKOFF_DOUBLINGS));
    candidate->delete_error_count++;
    keep_object(run, object, psprintf("the store refused to delete it: %s", delete_error));
}

/* ---- Deleting ---- */

static void delete_batch(GcRun *run)
{
    Assert(list_length(run->batch) <= DELETE_BATCH_SIZE);
    if (run->batch == NIL)
        return;

    MemoryContext caller = MemoryContextSwitchTo(run->batch_context);
    const char **keys = palloc(DELETE_BATCH_SIZE * sizeof(char *));
    char **delete_errors = palloc(DELETE_BATCH_SIZE * sizeof(char *));
    List *to_delete = NIL;
    ListCell *cell;

    yz_inject_fault("collect-judged");

    /*
     * Advancing the token is a conditional write, so of two copies with one token only one remains
     * the owner.
     */
    if (!run->has_advanced_token)
        yz_ownership_register(false);
    run->has_advanced_token = true;

    YzRetentionState *retention = yz_retention_read_state();
    foreach (cell, run->batch) {
        ObjectState *object = lfirst(cell);
        const YzGcRecord *candidate = &object->candidate;
        char *reasons = yz_get_retention_reasons(retention, &object->name, candidate->expiry);

        if (reasons) {
            keep_object(run, object, reasons);
        } else if (is_upload(object)) {
            record_delete_result(run, object,
                                 yz_proxy_abort_upload(candidate->path, candidate->upload_id));
        } else {
            keys[list_length(to_delete)] = candidate->path;
            to_delete = lappend(to_delete, object);
        }
    }
    if (to_delete != NIL)
        yz_proxy_delete_objects(keys, list_length(to_delete), delete_errors);
    yz_inject_fault("collect-deleted");
    foreach (cell, to_delete)
        record_delete_result(run, lfirst(cell), delete_errors[foreach_current_index(cell)]);

    MemoryContextSwitchTo(caller);
    MemoryContextReset(run->batch_context);
    run->batch = NIL;
}

static void add_to_batch(GcRun *run, const ObjectState *object)
{
    MemoryContext caller = MemoryContextSwitchTo(run->batch_context);
    ObjectState *copy = palloc(sizeof(ObjectState));

    Assert(run->options->confirm && !run->in_recovery);
    Assert(object->is_in_scope && !object->is_referenced && !object->is_visible);
    *copy = *object;
    copy->candidate.path = pstrdup(object->candidate.path);
    copy->candidate.upload_id = pstrdup(object->candidate.upload_id);
    copy->expired_in_databases = list_copy(object->expired_in_databases);
    run->batch = lappend(run->batch, copy);
    MemoryContextSwitchTo(caller);

    if (list_length(run->batch) == DELETE_BATCH_SIZE)
        delete_batch(run);
}

/* ---- Classifying ---- */

static bool has_storage_in_scope(const GcRun *run, const YzObjectName *name)
{
    return !OidIsValid(run->options->relid) ||
           hash_search(run->storages, &name->storage, HASH_FIND, nullptr);
}

/*
 * Returns an upper bound on when `object` became unreferenced. Without an earlier candidate entry
 * or an expire-index row, that is this run's LSN and time.
 */
static YzLsnTimestamp get_expiry(const GcRun *run, const ObjectState *object)
{
    if (object->was_candidate)
        return yz_lsn_timestamp_max(object->candidate.expiry, object->last_expiry);
    if (object->expired_in_databases)
        return yz_lsn_timestamp_max(object->last_expiry, run->last_unrecorded_drop);
    return run->now;
}

static void process_unreferenced_object(GcRun *run, ObjectState *object)
{
    YzGcRecord *candidate = &object->candidate;

    Assert(object->is_stored && !object->is_referenced && !object->is_visible);
    candidate->expiry = get_expiry(run, object);

    char *reasons =
        yz_get_retention_reasons(get_retention_state(run), &object->name, candidate->expiry);
    if (reasons)
        keep_object(run, object, reasons);
    else if (run->options->use_backoff && run->now.time < candidate->retry_at)
        keep_object(run, object, candidate->reason);
    else if (run->options->confirm && object->is_in_scope)
        add_to_batch(run, object);
    else
        keep_object(run, object,
                    candidate->delete_error_count > 0
                        ? candidate->reason
                        : "nothing needs it: confirm => true deletes it");
}

static void process_object(GcRun *run, ObjectState *object)
{
    if (!object->is_stored) {
        if (run->options->confirm && object->expired_in_databases && !object->is_visible &&
            get_retention_state(run)->owns_prefix)
            schedule_expire_index_trim(run, object);
        return;
    }
    yz_progress_advance(object->candidate.bytes);
    if (object->is_referenced || !yz_object_name_parse(object->candidate.path, &object->name))
        return;

    object->is_in_scope |= has_storage_in_scope(run, &object->name);
    if (yz_is_writer_running(&run->running_xacts, &object->name))
        report_object(run, object, false, "the transaction that wrote it is still running");
    else if (object->is_visible ||
             yz_is_writer_possibly_prepared(&run->running_xacts, &object->name))
        report_object(run, object, false,
                      "a snapshot, or a running or prepared transaction, can still need it");
    else if (!yz_system_id_history_contains(&run->system_ids, object->name.system_id))
        report_object(run, object, false, "an unrelated cluster wrote it");
    else
        process_unreferenced_object(run, object);
}

/* Adds `input`, one of the records of `object`, to its state. */
static void combine_record(const GcRun *run, ObjectState *object, const YzGcRecord *input)
{
    switch (input->kind) {
    case YZ_GC_STORED:
        object->is_stored = true;
        object->candidate.bytes = input->bytes;
        break;
    case YZ_GC_REFERENCED:
        object->is_referenced = true;
        break;
    case YZ_GC_VISIBLE:
        object->is_visible = true;
        break;
    case YZ_GC_EXPIRED:
        object->last_expiry = yz_lsn_timestamp_max(object->last_expiry, input->expiry);
        object->expired_in_databases =
            list_append_unique_oid(object->expired_in_databases, input->database);
        object->is_in_scope |= input->database == MyDatabaseId &&
                               hash_search(run->tables, &input->relid, HASH_FIND, nullptr);
        break;
    case YZ_GC_CANDIDATE:
        object->was_candidate = true;
        object->candidate.expiry = input->expiry;
        object->candidate.delete_error_count = input->delete_error_count;
        object->candidate.retry_at = input->retry_at;
        object->candidate.reason = input->reason;
        break;
    }
}

static void sweep_objects(GcRun *run)
{
    /*
     * An object's first record is read before the previous object is processed, so two memory
     * contexts alternate.
     */
    MemoryContext current_context =
        AllocSetContextCreate(run->run_context, "yezzey candidate", ALLOCSET_DEFAULT_SIZES);
    MemoryContext previous_context =
        AllocSetContextCreate(run->run_context, "yezzey candidate", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(previous_context);
    YzGcRecord record;
    bool has_record = yz_gc_records_next(run->records, &record);

    while (has_record) {
        ObjectState object = {.candidate = {.kind = YZ_GC_CANDIDATE,
                                            .path = record.path,
                                            .upload_id = record.upload_id}};

        MemoryContextSwitchTo(current_context);
        do {
            combine_record(run, &object, &record);
            has_record = yz_gc_records_next(run->records, &record);
        } while (has_record && strcmp(record.path, object.candidate.path) == 0 &&
                 strcmp(record.upload_id, object.candidate.upload_id) == 0);
        process_object(run, &object);

        MemoryContext finished_context = previous_context;
        previous_context = current_context;
        current_context = finished_context;
        MemoryContextReset(finished_context);
    }
    MemoryContextSwitchTo(caller);
    delete_batch(run);
}

/* ---- The run ---- */

static void gather_records(GcRun *run)
{
    run->in_recovery = RecoveryInProgress();
    run->copy_detector = yz_copy_detector_make(run->in_recovery);
    build_scope_sets(run);
    run->running_xacts = yz_get_running_xacts();
    yz_gc_scan_references(run->records);
    run->last_unrecorded_drop = yz_get_last_unrecorded_drop();
    run->now = yz_get_current_lsn_timestamp();
    yz_inject_fault("collect-counted");

    /*
     * Uploads are listed first, so that one that completes between the listings is not missed. A
     * standby's credentials may not allow listing them.
     */
    if (!run->in_recovery)
        yz_proxy_list_uploads(add_listed_object, run);
    yz_proxy_list_objects("", add_listed_object, run);
    yz_copy_detector_pin_copies(&run->copy_detector);
    yz_progress_begin("collection", run->options->relid, run->stored_bytes);

    read_candidate_file(run);
    tuplesort_performsort(run->records);
    yz_system_id_history_update(&run->system_ids, run->records);
    if (!run->in_recovery) {
        XLogFlush(run->now.lsn + 1);
        run->candidate_file = yz_candidate_file_create(&run->system_ids);
    }
}

static void finish_run(GcRun *run)
{
    ListCell *cell;

    Assert(run->batch == NIL);
    if (run->candidate_file) {
        yz_candidate_file_commit(run->candidate_file);
        yz_gc_summary_report(&run->summary, run->retention);
        yz_health_clear((YzHealthKey){YZ_HEALTH_COLLECTION_FAILING});
    }
    tuplesort_performsort(run->deleted_records);
    foreach (cell, run->databases_to_trim)
        yz_gc_trim_expire_index(lfirst_oid(cell), run->deleted_records);
    tuplesort_end(run->deleted_records);
    tuplesort_end(run->records);
    yz_progress_end();
}

void yz_gc_run(const YzGcOptions *options)
{
    LOCKTAG lock;

    Assert(IsTransactionState());
    Assert(options->tables == NIL || options->get_storage_id != nullptr);
    yz_proxy_require_settings();
    SET_LOCKTAG_ADVISORY(lock, InvalidOid, 0, 0, YZ_LOCK_GC);
    LockAcquire(&lock, ExclusiveLock, false, false);

    MemoryContext run_context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey collection", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(run_context);
    GcRun run = {
        .options = options,
        .records = yz_gc_records_begin(),
        .deleted_records = yz_gc_records_begin(),
        .run_context = run_context,
        .batch_context = AllocSetContextCreate(run_context, "yezzey batch", ALLOCSET_DEFAULT_SIZES),
    };

    gather_records(&run);
    sweep_objects(&run);
    finish_run(&run);

    MemoryContextSwitchTo(caller);
    MemoryContextDelete(run_context);
    LockRelease(&lock, ExclusiveLock, false);
}
