/* Reads single rows of stripes through the caches of stripe metadata and decoded blocks. */
#ifndef YZ_AM_STRIPE_BLOCK_CACHE_H
#define YZ_AM_STRIPE_BLOCK_CACHE_H

#include "postgres.h"

#include "nodes/bitmapset.h"

#include "am/catalog/stripes.h"

/* Requests the shared level's memory. Call from _PG_init. */
void yz_block_cache_init(void);

/*
 * Returns the position of `row` in the stripe, or YZ_NO_POSITION if the stripe does not contain it
 * or has it in its delete bitmap.
 */
int32 yz_block_cache_find_position(const YzStripeTuple *stripe_tuple, int64 row);

/*
 * Which elements of `values` and `nulls` to fill in: [`start_index`, `end_index`). Columns outside
 * `required_columns` may be set to null, unless that is nullptr.
 */
typedef struct YzRowFetchRequest {
    TupleDesc desc;
    const Bitmapset *required_columns;
    int start_index;
    int end_index;
    Datum *values;
    bool *nulls;
} YzRowFetchRequest;

/* Returns true if `request` requires the value of attribute number `column`. */
static inline bool yz_fetch_request_has_column(const YzRowFetchRequest *request, AttrNumber column)
{
    return request->required_columns == nullptr || bms_is_member(column, request->required_columns);
}

/*
 * Fills in `request` from the row at `position`, with values in the current memory context. May
 * fill in more columns than requested.
 */
void yz_block_cache_fetch_row(Relation rel, const YzStripeTuple *stripe_tuple, uint32 position,
                              const YzRowFetchRequest *request);

/* Frees this backend's blocks and most of its metadata, so that idle connections stay small. */
void yz_block_cache_end_transaction(void);

#endif
