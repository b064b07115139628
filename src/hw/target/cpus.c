#include "hw/target/cpus.h"

#include "base/file.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { CPU_LIMIT = 8192 }; /* the largest NR_CPUS */

static bool read_cpu(const char **text, unsigned long *cpu)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *cpu = strtoul(*text, &end, 10);
    *text = end;
    return *cpu < CPU_LIMIT;
}

bool cpu_list_parse(const char *text, cpu_list *cpus)
{
    bool is_chosen[CPU_LIMIT] = {false};
    cpus->count = 0;
    for (;; text++) {
        unsigned long first, last;
        if (!read_cpu(&text, &first))
            return false;
        last = first;
        if (*text == '-') {
            text++;
            if (!read_cpu(&text, &last) || last < first)
                return false;
        }
        while (first <= last)
            is_chosen[first++] = true;
        if (*text != ',')
            break;
    }
    if (*text)
        return false;
    for (int cpu = 0; cpu < CPU_LIMIT; cpu++)
        if (is_chosen[cpu])
            vec_push(cpus, cpu);
    return true;
}

void cpu_list_online(const struct kernel *kernel, cpu_list *cpus)
{
    char path[PATH_MAX], text[4096];
    snprintf(path, sizeof path, "%s/devices/system/cpu/online", kernel->sysfs);
    if (file_read_line(path, text, sizeof text) && cpu_list_parse(text, cpus))
        return;
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    cpus->count = 0;
    for (int cpu = 0; cpu < count; cpu++)
        vec_push(cpus, cpu);
}

bool cpu_list_has(const cpu_list *cpus, int cpu)
{
    for (size_t i = 0; i < cpus->count; i++)
        if (cpus->items[i] == cpu)
            return true;
    return false;
}
