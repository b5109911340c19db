/* Collects rows, encodes them block by block, and writes stripes as they fill. */
#ifndef YZ_AM_WRITE_STRIPE_WRITER_H
#define YZ_AM_WRITE_STRIPE_WRITER_H

#include "am/base/row_image.h"
#include "smgr/storage_ref.h"

/* A stripe is full at any of these sizes. */
constexpr int YZ_STRIPE_MAX_ROWS = 1 << 20;
constexpr int YZ_STRIPE_MAX_BYTES = 32 << 20;
constexpr int YZ_STRIPE_MAX_BLOCKS = 4096;

/* Writes smaller than this and than yezzey.delta_threshold go to the delta store. */
constexpr int YZ_DELTA_THRESHOLD_BYTES = 1 << 20;

typedef struct YzStripeWriter YzStripeWriter;

typedef struct YzWriterOptions {
    CommandId cid;
    int64 original_xid; /* or YZ_NO_ORIGINAL_XID */
    bool moved;         /* the rows already exist; they never go to the delta store */
    const char *driver; /* nullptr to follow the table's policy */
    YzIoOptions io;
} YzWriterOptions;

/* Returns the name of the driver for the data of `rel` that is not offloaded. */
const char *yz_get_local_driver_name(Relation rel);

/* Creates a writer for `rel`, which has a storage, in a child of the current memory context. */
YzStripeWriter *yz_stripe_writer_create(Relation rel, const YzWriterOptions *options);

/* Frees `writer`, discarding the rows that it has not written. */
void yz_stripe_writer_free(YzStripeWriter *writer);

/*
 * Copies `image` into `writer` as `row`, which is greater than all earlier ones. May write a
 * stripe.
 */
void yz_stripe_writer_add(YzStripeWriter *writer, Relation rel, int64 row, const YzRowImage *image);

/* Returns true if `row` has been added to `writer` and is not in a completed stripe. */
bool yz_stripe_writer_has_row(const YzStripeWriter *writer, int64 row);

/*
 * Writes the pending rows of `writer` but retains them, so that the call can be repeated if the
 * subtransaction aborts.
 */
void yz_stripe_writer_finish(YzStripeWriter *writer, Relation rel);

#endif
