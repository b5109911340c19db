#include "format/packing.h"

#include <assert.h>

/*
 * Narrower lanes are shifted as parts of these 64-bit lanes, and masked so that no bit crosses a
 * lane boundary.
 */
typedef uint64_t Register __attribute__((vector_size(32), aligned(1), may_alias));
static_assert(sizeof(Register) == YZ_REGISTER_BYTES);

static uint32_t get_register_count(uint32_t count, int byte_width)
{
    return (count * byte_width + YZ_REGISTER_BYTES - 1) / YZ_REGISTER_BYTES;
}

/* Returns a value with the lowest bit of each lane of `byte_width` bytes set. */
YZ_INLINE uint64_t get_lane_low_bits(int byte_width)
{
    return UINT64_MAX / yz_make_low_mask(8 * byte_width);
}

YZ_KERNEL uint64_t yz_count_ones(const uint64_t *words, size_t count)
{
    uint64_t one_count = 0;

    for (size_t i = 0; i < count; i++)
        one_count += __builtin_popcountll(words[i]);
    return one_count;
}

size_t yz_get_packed_size(uint32_t count, int byte_width, int bit_width)
{
    size_t lane_bits = 8 * (size_t)byte_width;

    return ((size_t)get_register_count(count, byte_width) * bit_width + lane_bits - 1) / lane_bits *
           YZ_REGISTER_BYTES;
}

YZ_KERNEL void yz_narrow_values(const uint64_t *restrict values, uint32_t count, int byte_width,
                                void *restrict narrowed)
{
    assert(byte_width == 1 || byte_width == 2 || byte_width == 4 || byte_width == 8);

    YZ_WITH_CODE_TYPE(byte_width, {
        for (uint32_t i = 0; i < count; i++)
            ((Code *)narrowed)[i] = (Code)values[i];
    });
    memset((char *)narrowed + (size_t)count * byte_width, 0, YZ_REGISTER_BYTES);
}

YZ_KERNEL void yz_pack_bits(const void *narrowed, uint32_t count, int byte_width, int bit_width,
                            char *packed)
{
    assert(bit_width >= 0 && bit_width <= 8 * byte_width);

    const Register *input = narrowed;
    Register *output = (Register *)packed;
    const uint64_t lane_low_bits = get_lane_low_bits(byte_width);
    const uint64_t mask = lane_low_bits * yz_make_low_mask(bit_width);
    const int lane_bits = 8 * byte_width;
    Register pending = {};
    int used_bits = 0;

    if (bit_width == 0)
        return;
    for (const Register *end = input + get_register_count(count, byte_width); input < end;
         input++) {
        int free_bits = lane_bits - used_bits;

        if (bit_width < free_bits) {
            pending |= (*input & mask) << used_bits;
            used_bits += bit_width;
        } else if (bit_width == free_bits) {
            *output++ = pending | (*input & mask) << used_bits;
            pending = (Register){};
            used_bits = 0;
        } else {
            uint64_t fitting_mask = lane_low_bits * yz_make_low_mask(free_bits);

            *output++ = pending | (*input & fitting_mask) << used_bits;
            pending = (*input & (mask & ~fitting_mask)) >> free_bits;
            used_bits = bit_width - free_bits;
        }
    }
    if (used_bits > 0)
        *output = pending;
}

YZ_KERNEL void yz_unpack_bits(const char *packed, uint32_t count, int byte_width, int bit_width,
                              void *values)
{
    assert(bit_width >= 0 && bit_width <= 8 * byte_width);

    const Register *input = (const Register *)packed;
    Register *output = values;
    const uint64_t lane_low_bits = get_lane_low_bits(byte_width);
    const uint64_t mask = lane_low_bits * yz_make_low_mask(bit_width);
    const int lane_bits = 8 * byte_width;
    int used_bits = 0;

    if (bit_width == 0) {
        memset(values, 0, (size_t)count * byte_width);
        return;
    }
    for (const Register *end = output + get_register_count(count, byte_width); output < end;
         output++) {
        int remaining_bits = lane_bits - used_bits;

        if (bit_width < remaining_bits) {
            *output = (*input >> used_bits) & mask;
            used_bits += bit_width;
        } else if (bit_width == remaining_bits) {
            *output = (*input++ >> used_bits) & mask;
            used_bits = 0;
        } else {
            uint64_t current_mask = lane_low_bits * yz_make_low_mask(remaining_bits);

            *output = ((input[0] >> used_bits) & current_mask) |
                      ((input[1] << remaining_bits) & (mask & ~current_mask));
            input++;
            used_bits = bit_width - remaining_bits;
        }
    }
}

YZ_KERNEL void yz_fill_runs(const void *run_values, const uint16_t *lengths, uint32_t run_count,
                            int byte_width, void *values)
{
    const uint64_t lane_low_bits = get_lane_low_bits(byte_width);
    char *next = values;

    YZ_WITH_CODE_TYPE(byte_width, {
        for (uint32_t run_index = 0; run_index < run_count; run_index++) {
            Register repeated =
                (Register){} + lane_low_bits * ((const Code *)run_values)[run_index];
            char *end = next + lengths[run_index] * sizeof(Code);

            for (; next < end; next += sizeof(Register))
                *(Register *)next = repeated;
            next = end;
        }
    });
}
