#include "formats/weight.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct weight_text weight_format(uint64_t weight, unsigned decimals)
{
    struct weight_text result;
    for (; decimals && weight % 10 == 0; decimals--)
        weight /= 10;
    int length = snprintf(result.text, sizeof result.text, "%0*" PRIu64, (int)decimals + 1, weight);
    if (decimals) {
        char *point = result.text + length - decimals;
        memmove(point + 1, point, decimals + 1);
        *point = '.';
    }
    return result;
}
