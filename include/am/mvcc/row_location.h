/* The result of looking a row up by its number. */
#ifndef YZ_AM_MVCC_ROW_LOCATION_H
#define YZ_AM_MVCC_ROW_LOCATION_H

#include "am/catalog/stripes.h"

typedef enum YzRowLocationKind {
    YZ_ROW_NOT_FOUND,
    YZ_ROW_IN_DELTA,
    YZ_ROW_IN_STRIPE,
    YZ_ROW_IN_BUFFER /* of this backend or of a running transaction */
} YzRowLocationKind;

/* Where a row's values are. Valid as long as this backend keeps its oldest snapshot. */
typedef struct YzRowLocation {
    YzRowLocationKind kind;
    int64 row;
    YzXactInfo inserter;
    bool moved; /* `inserter` only moved the row here, during maintenance */

    /* For YZ_ROW_IN_DELTA. */
    ItemPointerData delta_tid;
    uint32 speculative_token;

    /* For YZ_ROW_IN_STRIPE. */
    YzStripeTuple stripe;
    uint32 position;
} YzRowLocation;

/*
 * Sets `*location` to `position` in `stripe`. Works in place, since it runs for each index match.
 */
static inline void yz_row_location_set_stripe(YzRowLocation *location, const YzStripeTuple *stripe,
                                              int64 row, uint32 position)
{
    Assert(row >= stripe->stripe.first_row && row <= stripe->stripe.last_row);
    location->kind = YZ_ROW_IN_STRIPE;
    location->row = row;
    location->inserter = stripe->xacts.inserter;
    location->moved = stripe->stripe.moved;
    location->speculative_token = 0;
    location->stripe = *stripe;
    location->position = position;
}

#endif
