/* Row images: whole rows as write buffers, the delta store and ao_row blocks hold them. */
#ifndef YZ_AM_BASE_ROW_IMAGE_H
#define YZ_AM_BASE_ROW_IMAGE_H

#include "am/catalog/delta.h"
#include "format/vector.h"

/*
 * Forms an image from `values` and `nulls`, detoasting values and setting dropped columns to null.
 * The image and the detoasted copies are allocated in the current memory context.
 */
YzRowImage *yz_row_image_form(TupleDesc desc, const Datum *values, const bool *nulls);

/*
 * Fills in `values` and `nulls` for every column of `desc`, including those added after `image` was
 * formed. By-reference values point into `image`.
 */
void yz_row_image_deform(const YzRowImage *image, TupleDesc desc, Datum *values, bool *nulls);

/* Selected columns of a set of rows, in column-major order. */
typedef struct YzTransposedRows {
    TupleDesc desc;
    uint32 row_count;
    const AttrNumber *columns;
    int column_count;
    size_t stride; /* elements from one column to the next in `datums` and `nulls` */
    uint64 *datums;
    uint8 *nulls;
} YzTransposedRows;

/*
 * Extracts `columns` from `row_count` `images`, into the current memory context. `columns` must be
 * in ascending order and outlive the result.
 */
YzTransposedRows yz_transpose_rows(const YzRowImage *const *images, uint32 row_count,
                                   TupleDesc desc, const AttrNumber *columns, int column_count);

/*
 * Returns the values of `transposed->columns[index]`, which point into the images. Converts them in
 * place, so call it at most once for each `index`.
 */
YzPlainValues yz_transposed_get_values(const YzTransposedRows *transposed, int index);

/* Returns the maximum rows in a block of `desc`. Limits the memory for transposing wide tables. */
uint32 yz_get_rows_per_block(TupleDesc desc);

#endif
