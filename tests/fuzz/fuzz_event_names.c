/* The argument of -e, against scripted PMUs. */
#include "fuzz.h"

#include "base/alloc.h"
#include "hw/events/event_spec.h"
#include "support/scripted_pmus.h"

static struct scripted_kernel *scripted;

/* Suggesting a name lists every event of the machine, which would take nearly all of the time. */
char *__wrap_event_catalog_nearest(const struct kernel *kernel, const char *name);
char *__wrap_event_catalog_nearest(const struct kernel *kernel, const char *name)
{
    return NULL;
}

static void remove_machine(void)
{
    scripted_kernel_free(scripted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!scripted) {
        scripted = scripted_kernel_new();
        scripted_pmus_add_cpu(scripted);
        scripted_pmus_add_uncore(scripted);
        atexit(remove_machine);
    }
    /* The place of a probe is looked up in this machine's kernel and files, as slowly. */
    if (memmem(data, size, "probe:", strlen("probe:")))
        return 0;
    char *text = xstrndup((const char *)data, size);
    event_list events = {0};
    struct error error = {0};
    require(event_list_parse(&scripted->kernel, text, &events, &error) || error.text[0]);
    vec_for_each (event, &events)
        require(event->name && event->variants.count && event->leader < events.count);
    event_list_free(&events);
    free(text);
    return 0;
}
