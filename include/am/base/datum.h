/* Converts between Datums and the format layer's values. */
#ifndef YZ_AM_BASE_DATUM_H
#define YZ_AM_BASE_DATUM_H

#include "postgres.h"

#include "access/tupdesc.h"

#include "format/block.h"
#include "format/decimal.h"

/* Returns an allocator that takes its memory from `context`. */
YzAllocator yz_make_context_allocator(MemoryContext context);

/* Describes a block that holds `row_count` values of the column `attribute`. */
YzBlockDesc yz_make_block_desc(const FormData_pg_attribute *attribute, uint32 row_count);

/* Raises `error_message`, a result of encoding values in memory, unless it is nullptr. */
void yz_check_encoding(const char *error_message);

/*
 * Sets `*vector` to `row_count` repetitions of the value that `column` has in rows older than the
 * column: its missing value in `desc`, or null. The arrays come from `allocator`.
 */
void yz_make_missing_vector(TupleDesc desc, AttrNumber column, uint32 row_count,
                            YzAllocator *allocator, YzVector *vector);

/*
 * Converts `row_count` detoasted `datums` of the column `attribute` to plain values, in place.
 * `nulls` may be nullptr. The result points into both arrays and the current memory context.
 */
YzPlainValues yz_values_from_datums(const FormData_pg_attribute *attribute, uint64 *datums,
                                    const uint8 *nulls, uint32 row_count);

/*
 * Returns the value of `code` in `vector`. A scaled numeric is allocated in the current memory
 * context; other by-reference values point into `vector`. Varlena values are never toasted.
 */
Datum yz_vector_code_to_datum(const YzVector *vector, uint64 code);

/* Returns the value of `row` in `vector`, as yz_vector_code_to_datum does, and sets `*isnull`. */
static inline Datum yz_vector_get_datum(const YzVector *vector, uint32 row, bool *isnull)
{
    Assert(row < vector->row_count);
    *isnull = yz_vector_is_null(vector, row);
    return *isnull ? (Datum)0 : yz_vector_code_to_datum(vector, yz_vector_get_code(vector, row));
}

#endif
