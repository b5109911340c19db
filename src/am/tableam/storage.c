#include "am/tableam/storage.h"

#include "access/multixact.h"
#include "catalog/storage.h"
#include "catalog/storage_xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"

#include "am/base/metapage.h"
#include "am/base/write_counter.h"
#include "am/catalog/storages.h"
#include "am/mvcc/row_lookup.h"
#include "am/mvcc/visibility_cache.h"
#include "am/write/write_buffer.h"
#include "catalog/index_check.h"
#include "smgr/segment_file.h"

static YzStorageFile get_storage_file(Relation rel)
{
    return yz_make_storage_file(rel, &rel->rd_locator);
}

/*
 * Drops all storages of the file of `rel` except `retained_storage`. Finds them in the catalog,
 * because the metapage may be in another session's local buffers or lost in a crash.
 */
static void drop_storages(Relation rel, int64 retained_storage)
{
    /*
     * If a catalog index lacks entries, a rewrite has not copied those rows, and they would leak.
     */
    if (!RelationUsesLocalBuffers(rel))
        yz_check_row_indexes(ERROR);

    Oid owner_relid =
        OidIsValid(rel->rd_rel->relrewrite) ? rel->rd_rel->relrewrite : RelationGetRelid(rel);
    YzStorageFile file = get_storage_file(rel);
    int storage_count;
    int64 *storages = yz_storages_remove(file, retained_storage, &storage_count);

    for (int i = 0; i < storage_count; i++) {
        yz_smgr_drop_storage(storages[i], owner_relid, file.relfilenode);
        yz_stripes_delete_all(storages[i]);
        yz_delta_delete_all(storages[i]);
        yz_marks_delete_all(storages[i]);
        yz_write_counter_mark_written();
    }
    yz_visibility_cache_reset();
}

void yz_drop_table_storage(Relation rel)
{
    /* DROP EXTENSION drops the catalogs before the tables, and pg_upgrade restores them after. */
    if (IsBinaryUpgrade || !yz_storages_exist())
        return;
    yz_write_buffers_flush_table(RelationGetRelid(rel), InvalidCommandId);
    drop_storages(rel, YZ_NO_STORAGE);
}

void yz_relation_drop_stale_storages(Relation rel)
{
    /* Create the id first, so that a concurrent first writer's storage is not treated as stale. */
    if (rel->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED)
        drop_storages(rel, yz_storage_get_or_create_id(rel));
}

static void create_init_fork(SMgrRelation file, const RelFileLocator *locator)
{
    smgrcreate(file, INIT_FORKNUM, false);
    log_smgrcreate(locator, INIT_FORKNUM);
    smgrimmedsync(file, INIT_FORKNUM);
}

void yz_set_new_file(Relation rel, const RelFileLocator *locator, char persistence,
                     TransactionId *freeze_xid, MultiXactId *min_multi)
{
    bool is_new_table = memcmp(locator, &rel->rd_locator, sizeof(RelFileLocator)) == 0;

    if (!is_new_table && !yz_storage_is_swapping())
        yz_drop_table_storage(rel);

    SMgrRelation file = RelationCreateStorage(*locator, persistence, true);

    if (persistence == RELPERSISTENCE_UNLOGGED)
        create_init_fork(file, locator);
    smgrclose(file);
    *freeze_xid = InvalidTransactionId;
    *min_multi = InvalidMultiXactId;
}

void yz_truncate_in_place(Relation rel)
{
    yz_drop_table_storage(rel);
    yz_storage_truncate_file(rel);
}

void yz_copy_file(Relation rel, const RelFileLocator *locator)
{
    char persistence = rel->rd_rel->relpersistence;
    int storage_count;

    yz_check_catalog_indexes("storage", ERROR);
    yz_storage_track_former_file(rel);

    int64 *storages = yz_storages_remove(get_storage_file(rel), YZ_NO_STORAGE, &storage_count);

    for (int i = 0; i < storage_count; i++)
        yz_storages_record(storages[i], yz_make_storage_file(rel, locator));
    FlushRelationBuffers(rel);

    SMgrRelation file = RelationCreateStorage(*locator, persistence, true);

    RelationCopyStorage(RelationGetSmgr(rel), file, MAIN_FORKNUM, persistence);
    if (persistence == RELPERSISTENCE_UNLOGGED)
        create_init_fork(file, locator);
    RelationDropStorage(rel);
    smgrclose(file);
}
