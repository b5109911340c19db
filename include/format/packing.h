/*
 * Bit packing, and the macros for writing kernels. Values of 1, 2, 4 or 8 bytes are assigned
 * round-robin to the lanes of a 32-byte register and packed within their lane, so one shift unpacks
 * a whole register.
 */
#ifndef YZ_FORMAT_PACKING_H
#define YZ_FORMAT_PACKING_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

constexpr int YZ_REGISTER_BYTES = 32;

/* Padding after the end of an array, so that loops can process whole registers. */
constexpr int YZ_PADDING_BYTES = 64;

/* Compiles a function for AVX2 and for the baseline; the loader selects one. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define YZ_KERNEL __attribute__((target_clones("avx2", "default")))
#else
#define YZ_KERNEL
#endif

#define YZ_INLINE static inline __attribute__((always_inline))

/* Runs a statement with `Code` defined as the unsigned integer type of `byte_width` bytes. */
#define YZ_WITH_CODE_TYPE(byte_width, ...)                                                         \
    do {                                                                                           \
        if ((byte_width) == 1) {                                                                   \
            typedef uint8_t Code;                                                                  \
            __VA_ARGS__                                                                            \
        } else if ((byte_width) == 2) {                                                            \
            typedef uint16_t Code;                                                                 \
            __VA_ARGS__                                                                            \
        } else if ((byte_width) == 4) {                                                            \
            typedef uint32_t Code;                                                                 \
            __VA_ARGS__                                                                            \
        } else {                                                                                   \
            typedef uint64_t Code;                                                                 \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    } while (0)

/* Returns the number of significant bits of `value`. */
static inline int yz_get_bit_width(uint64_t value)
{
    return value == 0 ? 0 : 64 - __builtin_clzll(value);
}

/* Returns the size of the narrowest unsigned integer type that can hold `max`. */
static inline int yz_get_byte_width(uint64_t max)
{
    if (max <= UINT16_MAX)
        return max <= UINT8_MAX ? 1 : 2;
    return max <= UINT32_MAX ? 4 : 8;
}

/* Returns a value with the lowest `bit_width` bits set. */
static inline uint64_t yz_make_low_mask(int bit_width)
{
    return bit_width >= 64 ? UINT64_MAX : (UINT64_C(1) << bit_width) - 1;
}

/*
 * Returns the number of set bits in `count` `words`. Several times as fast as pg_popcount, which
 * may make a call for each word.
 */
uint64_t yz_count_ones(const uint64_t *words, size_t count);

/* Returns how many bytes yz_pack_bits writes for `count`, `byte_width` and `bit_width`. */
size_t yz_get_packed_size(uint32_t count, int byte_width, int bit_width);

/*
 * Writes the low `byte_width` bytes of each of `count` `values` to `narrowed`, followed by
 * YZ_REGISTER_BYTES of zeros.
 */
void yz_narrow_values(const uint64_t *values, uint32_t count, int byte_width, void *narrowed);

/*
 * Writes the low `bit_width` bits of each of `count` values to `packed`. `narrowed` is the output
 * of yz_narrow_values for `byte_width`.
 */
void yz_pack_bits(const void *narrowed, uint32_t count, int byte_width, int bit_width,
                  char *packed);

/*
 * Unpacks `count` values of `bit_width` bits from `packed` into `values`, whose elements have
 * `byte_width` bytes. May write up to YZ_REGISTER_BYTES past the last element.
 */
void yz_unpack_bits(const char *packed, uint32_t count, int byte_width, int bit_width,
                    void *values);

/*
 * Writes `lengths[i]` copies of `run_values[i]` to `values`, for each of `run_count` runs. The
 * elements of both arrays have `byte_width` bytes. May write up to YZ_REGISTER_BYTES past the last
 * element.
 */
void yz_fill_runs(const void *run_values, const uint16_t *lengths, uint32_t run_count,
                  int byte_width, void *values);

#endif
