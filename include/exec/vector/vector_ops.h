/*
 * Operations on vectors. Results are allocated in `arena`, and may share arrays with the inputs.
 *
 * Computed vectors have the representation of decoded ones, with two exceptions: null_count is not
 * maintained, and the unscaled int64 value of a pass-by-reference type is its Datum, which must not
 * be dereferenced for a null row or an unused code. Varlena values always have a 4-byte header.
 */
#ifndef YZ_EXEC_VECTOR_VECTOR_OPS_H
#define YZ_EXEC_VECTOR_VECTOR_OPS_H

#include "postgres.h"

#include "exec/vector/mask.h"
#include "exec/vector/types.h"
#include "format/packing.h"
#include "format/vector.h"

/*
 * The kernel template. Expands a statement once per code width, with `codes` as the codes of
 * `vector` and `Code` as their type. The code width must not be 0.
 */
#define YZ_FOR_CODE_WIDTH(vector, ...)                                                             \
    YZ_WITH_CODE_TYPE((vector)->code_width, const Code *restrict codes = (vector)->codes;          \
                      __VA_ARGS__;)

/* Returns whether `vector` holds floats or numerics as int64 values multiplied by 10^scale. */
static inline bool yz_vector_is_scaled(const YzVector *vector)
{
    return vector->scale >= 0 && vector->kind != YZ_KIND_INT;
}

/* Wraps `values`, of 8 bytes each, and `nulls`, which may be nullptr, without copying them. */
YzVector *yz_make_flat_vector(YzArena *arena, YzValueKind kind, uint32 row_count,
                              const void *values, const uint8 *nulls);

/* Wraps the masks `flags` and `nulls`, which may be nullptr, without copying them. */
YzVector *yz_make_bool_vector(YzArena *arena, uint32 row_count, const uint8 *flags,
                              const uint8 *nulls);

/* Returns `row_count` rows of `value`, which comes from yz_copy_datum, or of null if `isnull`. */
YzVector *yz_make_constant_vector(YzArena *arena, const YzType *type, uint32 row_count, Datum value,
                                  bool isnull);

/* Returns a copy of the struct `vector` that shares its arrays. */
YzVector *yz_vector_shallow_copy(YzArena *arena, const YzVector *vector);

/*
 * Makes a vector of `datums`, which come from yz_copy_datum, and `nulls`, which may be nullptr. The
 * result may refer to both arrays. Numerics become scaled integers where possible.
 */
const YzVector *yz_vector_from_datums(YzArena *arena, const YzType *type, uint32 row_count,
                                      Datum *datums, const uint8 *nulls);

/* Returns the int64 value of each row of `vector`. Those of a scaled vector stay scaled. */
const int64 *yz_vector_get_int64s(YzArena *arena, const YzVector *vector);

/* Returns each row of `vector`, which holds floats, as a double. */
const double *yz_vector_get_doubles(YzArena *arena, const YzVector *vector);

/* Returns each row of `vector` as a Datum. The Datums of null rows are undefined. */
const Datum *yz_vector_get_datums(YzArena *arena, const YzVector *vector);

/* Returns row `row_index` of `vector` as a Datum, which is undefined if the row is null. */
Datum yz_vector_get_non_null_datum(YzArena *arena, const YzVector *vector, uint32 row_index);

/* Returns `scaled` / 10^`scale` as a Datum of `kind`, which is a float or numeric kind. */
Datum yz_scaled_to_datum(YzArena *arena, YzValueKind kind, int64 scaled, int scale);

/*
 * Returns the values of the scaled `vector` at `scale`, which must be at least the vector's own, or
 * nullptr on overflow.
 */
const int64 *yz_vector_rescale(YzArena *arena, const YzVector *vector, int scale);

/*
 * Sets `*min` and `*max` to bounds on the int64 values of `vector`, without reading its rows.
 * Returns false unless it has frame-of-reference encoding and its values increase with its codes.
 */
[[nodiscard]] bool yz_vector_get_bounds(const YzVector *vector, int64 *min, int64 *max);

/*
 * Sets `*min` and `*max` to the minimum and maximum of the non-null `values`. Returns false if
 * there is none. `nulls` may be nullptr.
 */
bool yz_int64s_get_min_max(const int64 *values, const uint8 *nulls, uint32 row_count, int64 *min,
                           int64 *max);

/* Returns whether all non-null `values` are from `low` to `high`. `nulls` may be nullptr. */
bool yz_int64s_are_in_range(const int64 *values, const uint8 *nulls, uint32 row_count, int64 low,
                            int64 high);

/*
 * Returns `vector` with 16-bit codes if it has 64-bit codes and its values allow it, and otherwise
 * `vector` itself.
 */
const YzVector *yz_vector_narrow(YzArena *arena, const YzVector *vector);

/* Returns the `selected_count` rows of `vector` whose indexes are in `selection`. */
YzVector *yz_vector_gather(YzArena *arena, const YzVector *vector, const uint32 *selection,
                           uint32 selected_count);

/* Returns `row_count` rows of `vector` from `first_row` on, without copying them. */
YzVector *yz_vector_slice(YzArena *arena, const YzVector *vector, uint32 first_row,
                          uint32 row_count);

/* Returns a mask of the rows of `booleans` that are true and not null. */
const uint8 *yz_vector_get_true_mask(YzArena *arena, const YzVector *booleans);

#endif
