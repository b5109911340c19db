/*
 * ANALYZE samples logical pages, which would touch every block of a large table. Instead this file
 * samples whole blocks and returns all their rows as those of the first sampled page. For each page
 * it reports the table's average row counts, so that ANALYZE extrapolates the correct totals.
 */
#include "am/tableam/analyze.h"

#include <math.h>

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "nodes/memnodes.h"
#include "optimizer/plancat.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/spccache.h"

#include "am/base/analyze_prefetch.h"
#include "am/read/relation.h"
#include "am/tableam/scan.h"

/* The fraction of blocks to sample is chosen to stay within both totals. */
static constexpr double MAX_SAMPLED_ROWS = 4e6;
static constexpr double MAX_SAMPLED_RAW_BYTES = 1e9;

/* As for a heap, a table that was never analyzed is assumed to have at least this many pages. */
static constexpr int MIN_UNANALYZED_PAGES = 10;
static constexpr size_t TUPLE_OVERHEAD = MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData);

typedef struct YzSample {
    uint64 seed;
    double block_fraction;
    double live_rows_per_page;
    double dead_rows_per_page;
    bool is_exhausted;
} YzSample;

/*
 * ANALYZE prefetches logical pages as if the file had them, which fails beyond the file's first
 * segment. It asks for the size just before it reads the prefetch distance, and no other callback
 * comes in between. So yz_get_logical_size sets maintenance_io_concurrency to 0 until the scan
 * begins. If the tablespace overrides that setting, it reports one segment instead. The table's own
 * statistics are the same then, but it gets a smaller share of a parent's sample.
 */
static bool is_beyond_prefetch_range(BlockNumber page_count)
{
    return YZ_ANALYZE_PREFETCHES && page_count > RELSEG_SIZE;
}

static bool does_tablespace_force_prefetch(Relation rel)
{
    int saved_concurrency = maintenance_io_concurrency;

    /* Fills the cache first, so that no error can come while the setting is changed. */
    (void)get_tablespace_maintenance_io_concurrency(rel->rd_rel->reltablespace);
    maintenance_io_concurrency = 0;

    int distance = get_tablespace_maintenance_io_concurrency(rel->rd_rel->reltablespace);

    maintenance_io_concurrency = saved_concurrency;
    return distance > 0;
}

/* The number of pages that ANALYZE chooses its sample from. */
static BlockNumber get_analyze_page_count(Relation rel)
{
    BlockNumber page_count = yz_get_logical_page_count(rel);

    return is_beyond_prefetch_range(page_count) && does_tablespace_force_prefetch(rel) ? RELSEG_SIZE
                                                                                       : page_count;
}

static bool is_block_sampled(void *argument, const YzBlock *block)
{
    const YzSample *sample = argument;
    uint64 block_id = yz_block_get_id(block);
    uint64 hash = hash_bytes_extended((const void *)&block_id, sizeof(block_id), sample->seed);

    return (double)(uint32)hash <= sample->block_fraction * PG_UINT32_MAX;
}

/*
 * Uses the cumulative statistics, because index entries of dead rows remain after compaction has
 * removed the rows, and autovacuum must still be triggered for them.
 */
static double get_dead_row_count(Relation rel)
{
    const PgStat_StatTabEntry *statistics = pgstat_fetch_stat_tabentry(RelationGetRelid(rel));

    return statistics ? (double)yz_dead_tuples(statistics) : 0;
}

static void plan_sample(YzScan *scan)
{
    Relation rel = scan->base.rs_rd;
    Snapshot latest_snapshot = yz_get_latest_snapshot();
    BlockNumber page_count = get_analyze_page_count(rel);
    YzRelationSize size;

    yz_relation_get_size(rel, latest_snapshot, &size);
    UnregisterSnapshot(latest_snapshot);

    double block_fraction =
        Min(MAX_SAMPLED_ROWS / (double)(size.live_row_count + 1),
            MAX_SAMPLED_RAW_BYTES / (double)(size.raw_bytes + size.delta_bytes + 1));

    page_count = Max(page_count, 1);
    scan->sample = MemoryContextAlloc(scan->context, sizeof(YzSample));
    *scan->sample =
        (YzSample){pg_prng_uint64(&pg_global_prng_state), block_fraction,
                   (double)size.live_row_count / page_count, get_dead_row_count(rel) / page_count};
    scan->options.should_read_block = is_block_sampled;
    scan->options.argument = scan->sample;
}

bool yz_analyze_next_page(TableScanDesc base, YZ_ANALYZE_BLOCK_PARAMETERS)
{
    if (((YzScan *)base)->sample == nullptr)
        plan_sample((YzScan *)base);
    return yz_analyze_takes_page();
}

bool yz_analyze_next_row(YZ_ANALYZE_ROW_PARAMETERS, double *live_row_count, double *dead_row_count,
                         TupleTableSlot *slot)
{
    Assert(((YzScan *)base)->sample != nullptr);

    YzSample *sample = ((YzScan *)base)->sample;

    if (!sample->is_exhausted && yz_scan_next(base, ForwardScanDirection, slot))
        return true;
    sample->is_exhausted = true;
    *live_row_count += sample->live_rows_per_page;
    *dead_row_count += sample->dead_rows_per_page;
    return false;
}

/* do_analyze_rel samples in this memory context. It has asked for relpages before creating it. */
static bool is_called_for_sampling(void)
{
    return strcmp(CurrentMemoryContext->name, "Analyze") == 0;
}

uint64 yz_get_logical_size(Relation rel, ForkNumber fork)
{
    if (fork != MAIN_FORKNUM && fork != InvalidForkNumber)
        return 0;

    BlockNumber page_count = yz_get_logical_page_count(rel);

    if (is_beyond_prefetch_range(page_count) && is_called_for_sampling()) {
        page_count = get_analyze_page_count(rel);
        yz_suspend_prefetching();
    }
    return (uint64)page_count * BLCKSZ;
}

void yz_estimate_size(Relation rel, int32 *widths, BlockNumber *page_count, double *row_count,
                      double *all_visible_fraction)
{
    const FormData_pg_class *class_form = rel->rd_rel;
    size_t row_size = get_rel_data_width(rel, widths) + TUPLE_OVERHEAD;
    double rows_per_page = Max((double)(BLCKSZ - SizeOfPageHeaderData) / (double)row_size, 1);

    if (class_form->reltuples >= 0 && class_form->relpages > 0)
        *row_count = rint(class_form->reltuples / (double)(BlockNumber)class_form->relpages *
                          yz_get_logical_page_count(rel));
    else
        *row_count = (double)yz_storage_get_row_limit(rel);
    if (class_form->reltuples < 0 && !class_form->relhassubclass)
        *row_count = Max(*row_count, floor(rows_per_page) * MIN_UNANALYZED_PAGES);
    *page_count = (BlockNumber)Min(ceil(*row_count / rows_per_page), MaxBlockNumber);

    /* A visibility check reads only the catalogs, never the rows. */
    *all_visible_fraction = class_form->reltuples < 0 ? 0 : 1;
}
