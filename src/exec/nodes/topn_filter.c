/*
 * A Top-N filter below the Sort of ORDER BY ... LIMIT. A heap holds the N best values of the first
 * sort key; once it is full, its worst value is the threshold. Rows beyond the threshold are
 * removed and ties pass, so the Sort still computes the exact result.
 *
 * Before the first row, a prescan derives an initial threshold from block statistics. Scans skip
 * the blocks beyond the threshold and, for a small N, fetch other columns only for blocks that
 * still have rows.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/expr/comparison.h"
#include "exec/nodes/plan_fields.h"
#include "exec/nodes/scan_pushdown.h"
#include "executor/executor.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

/* With a larger LIMIT or OFFSET, every row passes. */
static constexpr int MAX_BOUND = 100000;

/* With a larger limit, fetching late would cost more round trips than it saves bytes. */
static constexpr int MAX_LATE_FETCH_BOUND = 200;

typedef struct TopNFilterNode {
    YzNodeState node;
    int key_column_index;
    YzType key_type;
    SortSupportData sort_support;
    YzComparison *comparison; /* "key does not sort after constant"; may be nullptr */
    List *limit_exprs;        /* of ExprState: LIMIT and any OFFSET */
    List *prescan_columns;    /* of YzScanColumnRef: key columns whose rows all reach this node */
    YzArena *arena;

    bool is_started;
    int bound; /* N, or 0 to pass all rows */
    MemoryContext key_context;
    binaryheap *heap;                     /* of NullableDatum, with the worst key on top */
    const NullableDatum *stats_threshold; /* the prescan found N keys no worse than this */
} TopNFilterNode;

static int compare_heap_entries(Datum left, Datum right, void *sort_support)
{
    const NullableDatum *a = (const NullableDatum *)DatumGetPointer(left);
    const NullableDatum *b = (const NullableDatum *)DatumGetPointer(right);

    return ApplySortComparator(a->value, a->isnull, b->value, b->isnull, sort_support);
}

static int compare_keys(TopNFilterNode *self, const NullableDatum *a, const NullableDatum *b)
{
    return compare_heap_entries(PointerGetDatum(a), PointerGetDatum(b), &self->sort_support);
}

/* Returns the worst key in the heap, or nullptr if the heap is not full. */
static NullableDatum *get_heap_threshold(const TopNFilterNode *self)
{
    Assert(self->bound > 0);

    return self->heap->bh_size == self->bound
               ? (NullableDatum *)DatumGetPointer(binaryheap_first(self->heap))
               : nullptr;
}

/* Returns the tighter of the heap's and the prescan's threshold, or nullptr if there is neither. */
static const NullableDatum *get_threshold(TopNFilterNode *self)
{
    const NullableDatum *worst = self->bound > 0 ? get_heap_threshold(self) : nullptr;

    if (worst == nullptr ||
        (self->stats_threshold != nullptr && compare_keys(self, self->stats_threshold, worst) < 0))
        return self->stats_threshold;
    return worst;
}

/*
 * Inserts a copy of `key` if it is better than the heap's threshold. Returns the result of that
 * comparison, or -1 if the heap was not full.
 */
static int insert_key(TopNFilterNode *self, NullableDatum key)
{
    NullableDatum *worst = get_heap_threshold(self);
    int order = worst != nullptr ? compare_keys(self, &key, worst) : -1;

    if (order >= 0)
        return order;

    MemoryContext old_context = MemoryContextSwitchTo(self->key_context);
    NullableDatum *entry = worst != nullptr ? worst : palloc(sizeof(NullableDatum));

    if (worst != nullptr && !worst->isnull && !self->key_type.by_value)
        pfree(DatumGetPointer(worst->value));
    *entry = key;
    if (!key.isnull)
        entry->value = datumCopy(key.value, self->key_type.by_value, self->key_type.length);
    MemoryContextSwitchTo(old_context);
    if (worst != nullptr)
        binaryheap_replace_first(self->heap, PointerGetDatum(entry));
    else
        binaryheap_add(self->heap, PointerGetDatum(entry));
    return order;
}

static void insert_key_copies(TopNFilterNode *self, NullableDatum key, uint32 copy_count)
{
    while (copy_count-- > 0 && insert_key(self, key) < 0)
        continue;
}

/* One row has the better of the block's min and max, and the others are no worse than the other. */
static void prescan_block(void *argument, const YzBlock *block, AttrNumber attribute)
{
    TopNFilterNode *self = argument;
    const YzBlockStats *stats = yz_block_get_stats(block, attribute);
    const uint32 non_null_count = yz_block_get_row_count(block) - stats->null_count;
    NullableDatum min = {};
    NullableDatum max = {};

    yz_arena_reset(self->arena);
    insert_key_copies(self, (NullableDatum){(Datum)0, true}, stats->null_count);
    if (non_null_count > 0 &&
        yz_min_max_to_datum(self->arena, &self->key_type, stats, &stats->min, &min.value) &&
        yz_min_max_to_datum(self->arena, &self->key_type, stats, &stats->max, &max.value)) {
        insert_key(self, self->sort_support.ssup_reverse ? max : min);
        insert_key_copies(self, self->sort_support.ssup_reverse ? min : max, non_null_count - 1);
    }
}

static bool block_may_pass_threshold(void *argument, const YzBlock *block, AttrNumber attribute)
{
    TopNFilterNode *self = argument;
    const NullableDatum *threshold = get_threshold(self);
    const YzBlockStats *stats = yz_block_get_stats(block, attribute);

    if (threshold == nullptr || stats == nullptr ||
        (self->sort_support.ssup_nulls_first && stats->null_count > 0))
        return true;
    if (threshold->isnull)
        return !self->sort_support.ssup_nulls_first;
    yz_arena_reset(self->arena);

    MemoryContext old_context = MemoryContextSwitchTo(self->arena->context);
    YzPruneResult result = yz_comparison_check_block(self->comparison, self->arena, block,
                                                     attribute, threshold->value);

    MemoryContextSwitchTo(old_context);
    return result != YZ_MATCH_NONE;
}

int yz_topn_prepare_sort_support(List *fields, SortSupport sort_support)
{
    Assert(list_length(fields) > YZ_TOPN_BOUNDS);

    sort_support->ssup_cxt = CurrentMemoryContext;
    sort_support->ssup_collation = lsecond_oid(list_nth(fields, YZ_TOPN_ORDER));
    sort_support->ssup_nulls_first = boolVal(list_nth(fields, YZ_TOPN_NULLS_FIRST));
    PrepareSortSupportFromOrderingOp(linitial_oid(list_nth(fields, YZ_TOPN_ORDER)), sort_support);
    return yz_expr_get_plain_column(list_nth(fields, YZ_TOPN_KEY));
}

static void begin_topn_filter(YzNodeState *node)
{
    TopNFilterNode *self = (TopNFilterNode *)node;
    List *fields = yz_node_get_plan(node)->custom_private;
    Oid opno = linitial_oid(list_nth(fields, YZ_TOPN_ORDER));
    ListCell *cell;

    self->key_column_index = yz_topn_prepare_sort_support(fields, &self->sort_support);
    self->key_type = node->outer->types[self->key_column_index];
    self->comparison =
        yz_comparison_create(get_negator(get_commutator(opno)), self->sort_support.ssup_collation);
    self->limit_exprs = ExecInitExprList(list_nth(fields, YZ_TOPN_BOUNDS), nullptr);
    self->arena = yz_arena_create();
    self->key_context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey top", ALLOCSET_DEFAULT_SIZES);
    if (self->comparison == nullptr)
        return;
    foreach (cell, yz_batch_input_trace_column(node->outer, self->key_column_index)) {
        YzScanColumnRef *column_ref = lfirst(cell);

        yz_scan_node_add_block_filter(column_ref, block_may_pass_threshold, self);
        if (column_ref->scan->consumer == node->outer &&
            column_ref->scan->state.ss.ps.qual == nullptr)
            self->prescan_columns = lappend(self->prescan_columns, column_ref);
    }
}

/* Returns LIMIT plus OFFSET, or 0 if either is null, negative or too large. */
static int evaluate_bound(TopNFilterNode *self)
{
    int64 bound = 0;
    ListCell *cell;

    foreach (cell, self->limit_exprs) {
        bool isnull;
        int64 value = DatumGetInt64(
            ExecEvalExprSwitchContext(lfirst(cell), self->node.expr_context, &isnull));

        if (isnull || value < 0 || value > MAX_BOUND)
            return 0;
        bound += value;
    }
    return (int)bound;
}

/*
 * Removes the rows of `batch` whose key is beyond the threshold, by vectorized comparison where the
 * key's type allows it. Null keys pass.
 */
static YzBatch *filter_by_threshold(TopNFilterNode *self, YzBatch *batch, int column_index)
{
    const NullableDatum *threshold = get_threshold(self);
    const YzVector *keys = yz_batch_get_column(batch, column_index);
    const uint8 *row_mask = nullptr;

    if (threshold != nullptr && !threshold->isnull && self->comparison != nullptr)
        row_mask = yz_comparison_evaluate(self->comparison, batch->arena, keys, threshold->value);
    if (row_mask == nullptr)
        return batch;
    return yz_batch_filter(batch, yz_mask_or(batch->arena, row_mask, keys->nulls, keys->row_count));
}

/* Inserts the keys of `batch` into the heap, and returns the rows within the new threshold. */
static YzBatch *filter_by_heap(TopNFilterNode *self, YzBatch *batch, int column_index)
{
    const YzVector *keys = yz_batch_get_column(batch, column_index);
    const Datum *values = yz_vector_get_datums(batch->arena, keys);
    uint8 *keep_mask = YZ_ARRAY(batch->arena, uint8, batch->row_count);

    /* Alternate between both ends, or a batch sorted in reverse would insert every key. */
    for (uint32 iteration = 0; iteration < batch->row_count; iteration++) {
        uint32 i = iteration % 2 == 0 ? iteration / 2 : batch->row_count - 1 - (iteration / 2);

        keep_mask[i] =
            insert_key(self, (NullableDatum){values[i], yz_vector_is_null(keys, i)}) <= 0;
    }

    /* Later rows may have tightened the threshold of earlier ones. */
    const NullableDatum *threshold = get_threshold(self);

    for (uint32 i = 0; threshold != nullptr && i < batch->row_count; i++) {
        NullableDatum key = {values[i], yz_vector_is_null(keys, i)};

        keep_mask[i] = keep_mask[i] && compare_keys(self, &key, threshold) <= 0;
    }
    return yz_batch_filter(batch, keep_mask);
}

static YzBatch *filter_batch(TopNFilterNode *self, YzBatch *batch, int column_index)
{
    MemoryContext old_context = MemoryContextSwitchTo(batch->arena->context);

    batch = filter_by_threshold(self, batch, column_index);
    if (batch != nullptr)
        batch = filter_by_heap(self, batch, column_index);
    MemoryContextSwitchTo(old_context);
    return batch;
}

static void prescan_rows(void *argument, YzBatch *batch, int column_index)
{
    filter_batch(argument, batch, column_index);
}

/*
 * Evaluates N and runs the prescans. With late fetching a prescan also reads the key column;
 * otherwise rows that arrive in reverse order would cause every block's other columns to be
 * fetched.
 */
static void start_topn_filter(TopNFilterNode *self)
{
    ListCell *cell;

    self->is_started = true;
    self->bound = evaluate_bound(self);
    self->stats_threshold = nullptr;
    if (self->bound == 0)
        return;
    MemoryContextReset(self->key_context);

    MemoryContext old_context = MemoryContextSwitchTo(self->key_context);

    self->heap = binaryheap_allocate(self->bound, compare_heap_entries, &self->sort_support);
    MemoryContextSwitchTo(old_context);
    foreach (cell, self->prescan_columns) {
        YzPrescanCallbacks callbacks = {.visit_block = prescan_block, .argument = self};

        if (self->bound <= MAX_LATE_FETCH_BOUND && yz_scan_node_enable_late_fetch(lfirst(cell)))
            callbacks.visit_rows = prescan_rows;
        yz_scan_node_prescan(lfirst(cell), &callbacks);
    }
    self->stats_threshold = get_heap_threshold(self);
    binaryheap_reset(self->heap);
}

static YzBatch *fetch_next_batch(YzNodeState *node)
{
    TopNFilterNode *self = (TopNFilterNode *)node;
    YzBatch *batch;

    if (!self->is_started)
        start_topn_filter(self);
    while ((batch = yz_batch_input_next(node->outer)) != nullptr && self->bound > 0) {
        batch = filter_batch(self, batch, self->key_column_index);
        if (batch != nullptr)
            break;
    }
    return batch;
}

static void rescan_topn_filter(YzNodeState *node)
{
    TopNFilterNode *self = (TopNFilterNode *)node;

    self->is_started = false;
    self->bound = 0;
    self->stats_threshold = nullptr;
}

static void explain_topn_filter(YzNodeState *node, List *ancestors, struct ExplainState *explain)
{
    yz_node_explain_expressions(
        node, "Key", list_make1(list_nth(yz_node_get_plan(node)->custom_private, YZ_TOPN_KEY)),
        ancestors, explain);
}

const YzNodeMethods yz_topn_filter_methods = {.plan_methods = {"YezzeyTop", yz_node_create},
                                              .exec_methods = &yz_node_exec_methods,
                                              .state_size = sizeof(TopNFilterNode),
                                              .begin = begin_topn_filter,
                                              .next_batch = fetch_next_batch,
                                              .rescan = rescan_topn_filter,
                                              .explain = explain_topn_filter};
