/* Which bucket of a histogram holds a value. BPF programs include this too. */
#pragma once

/* Each power of two is cut into equal steps, which makes percentiles finer than the rows shown. */
enum {
    HISTOGRAM_STEP_BITS = 3,
    HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS + 1) * HISTOGRAM_STEPS,
};

/* The position of the highest set bit, or 0. BPF has no instruction for it. */
static inline unsigned long long histogram_log2(unsigned long long value)
{
    unsigned long long position = 0;
    for (unsigned width = 32; width; width /= 2) {
        if (value >> width) {
            value >>= width;
            position += width;
        }
    }
    return position;
}

static inline unsigned long long histogram_bucket_of(unsigned long long value)
{
    unsigned long long shift = histogram_log2(value >> HISTOGRAM_STEP_BITS);
    return shift * HISTOGRAM_STEPS + (value >> shift);
}
