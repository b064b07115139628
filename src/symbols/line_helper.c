#include "symbols/line_helper.h"

#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/string_pool.h"
#include "base/text.h"

#include <inttypes.h>

/* For each answer, the first of which includes reading the file. */
#define TIME_LIMIT (10 * NS_PER_SECOND)

/* Nothing marks the end of an answer, so each question is followed by one about this address. */
#define END_MARK UINT32_MAX

enum { FRAME_LIMIT = 1024 };

/* With these flags both print the address, and then a name and FILE:LINE for each frame. */
static const struct {
    const char *name, *flags[2];
} programs[] = {
    {"llvm-symbolizer", {"--output-style=GNU", "--no-demangle"}},
    {"addr2line"},
};

struct line_helper {
    char *path;
    const atomic_bool *cancel;
    size_t next_program;
    bool has_answered;
    struct child child;
    struct string_pool strings;
    VEC(struct source_frame) frames;
};

static bool start_next(struct line_helper *helper)
{
    child_stop(&helper->child);
    while (helper->next_program < ARRAY_COUNT(programs) && !(helper->cancel && *helper->cancel)) {
        const char *const *flags = programs[helper->next_program].flags;
        const char *name = programs[helper->next_program++].name;
        const char *arguments[] = {name,         "-a",     "-f",     "-i", "-e",
                                   helper->path, flags[0], flags[1], NULL};
        if (child_start(&helper->child, arguments, -1, NULL)) {
            helper->child.cancel = helper->cancel;
            return true;
        }
    }
    return false;
}

struct line_helper *line_helper_new(const char *path)
{
    struct line_helper *helper = xcalloc(1, sizeof *helper);
    helper->path = xstrdup(path);
    return helper;
}

void line_helper_set_cancel(struct line_helper *helper, const atomic_bool *cancel)
{
    helper->cancel = cancel;
}

void line_helper_free(struct line_helper *helper)
{
    if (!helper)
        return;
    child_stop(&helper->child);
    string_pool_free(&helper->strings);
    vec_free(&helper->frames);
    free(helper->path);
    free(helper);
}

static bool is_address(const char *line, uint64_t address)
{
    return line && text_starts_with(line, "0x") && strtoull(line, NULL, 16) == address;
}

static const char *known_text(struct line_helper *helper, const char *text)
{
    return *text && !text_equals(text, "??") ? string_pool_intern(&helper->strings, text) : NULL;
}

static bool read_frame(struct line_helper *helper, const char *name, uint64_t deadline,
                       struct source_frame *frame)
{
    frame->function = known_text(helper, name);
    char *place = child_read_line(&helper->child, deadline);
    char *colon = place ? strrchr(place, ':') : NULL;
    if (!colon)
        return false;
    *colon = '\0';
    frame->file = known_text(helper, place);
    frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
    return true;
}

static bool ask(struct line_helper *helper, uint64_t address)
{
    struct child *child = &helper->child;
    uint64_t deadline = clock_now() + TIME_LIMIT;
    char question[48];
    snprintf(question, sizeof question, "0x%" PRIx64 "\n0x%x\n", address, END_MARK);
    helper->frames.count = 0;
    if (!child_send(child, question))
        return false;
    const char *line = child_read_line(child, deadline);
    /* What comes first is the rest of the answer about the last end mark. */
    while (line && !is_address(line, address))
        line = child_read_line(child, deadline);
    while (line && (line = child_read_line(child, deadline)) && !is_address(line, END_MARK)) {
        struct source_frame frame;
        if (!read_frame(helper, line, deadline, &frame) || helper->frames.count == FRAME_LIMIT)
            return false;
        vec_push(&helper->frames, frame);
    }
    return line != NULL;
}

size_t line_helper_lookup(struct line_helper *helper, uint64_t address,
                          const struct source_frame **frames)
{
    if (address == END_MARK || (!helper->child.pid && !start_next(helper)))
        return 0;
    while (!ask(helper, address))
        if (!start_next(helper))
            return 0;
    *frames = helper->frames.items;
    if (!helper->frames.count || (helper->frames.count == 1 && !(*frames)->file))
        return 0;
    helper->has_answered |= (*frames)->function && (*frames)->line;
    return helper->frames.count;
}

bool line_helper_is_working(const struct line_helper *helper)
{
    return helper->child.pid && helper->has_answered;
}
