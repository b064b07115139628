#include "ui/widgets/side_panels.h"

#include "base/clock.h"
#include "base/number.h"
#include "ui/model/thread_weights.h"
#include "ui/widgets/figures.h"

void neighbours_free(struct neighbours *neighbours)
{
    vec_free(&neighbours->rows);
}

static int heavier_first(const void *first, const void *second)
{
    const struct function_row *a = first, *b = second;
    int order = COMPARE(b->figures.total.weight, a->figures.total.weight);
    return order ? order : COMPARE(a->function, b->function);
}

static void find(struct neighbours *neighbours, struct view *view, function_id function,
                 enum neighbour_side side)
{
    uint64_t began = clock_now();
    (side == NEIGHBOURS_CALLERS ? view_callers : view_callees)(view, function, &neighbours->rows);
    vec_sort(&neighbours->rows, heavier_first);
    while (neighbours->rows.count &&
           !neighbours->rows.items[neighbours->rows.count - 1].figures.total.weight)
        neighbours->rows.count--;
    neighbours->function = function;
    neighbours->total = view_function(view, function).total.weight;
    neighbours->cost = clock_now() - began;
}

static void draw_share(struct pen *pen, double percent)
{
    struct pen number = pen_take(pen, 7);
    draw_percent(&number, percent);
    pen_take(pen, 1);
    struct pen bar = pen_take(pen, pen_room(pen) >= 40 ? 7 : 0);
    pen_take_end(&bar, 1);
    pen_bar(&bar, ROLE_LIBRARY, percent / 100);
    pen_take_end(pen, 1);
}

/* The last line says how many rows are left out, if any are. Returns how many to draw. */
static size_t fit_rows(const struct palette *palette, struct rect area, size_t count)
{
    if (count <= (size_t)area.height || area.height < 3)
        return MIN(count, (size_t)area.height);
    struct pen pen = pen_at(palette, area, area.height - 1);
    pen_printf(&pen, ROLE_MUTED, "        … %zu more", count - (size_t)area.height + 1);
    return (size_t)area.height - 1;
}

void neighbours_draw(struct neighbours *neighbours, struct app *app, struct view *view,
                     function_id function, enum neighbour_side side, struct rect area)
{
    const struct browser *browser = app->browser;
    if (area.height < 2 || area.width <= 0)
        return;
    draw_rule(pen_at(&app->palette, rect_take_top(&area, 1), 0),
              side == NEIGHBOURS_CALLERS ? "Callers of" : "Called by",
              profile_function(browser->profile, function)->name);
    if (neighbours->function != function || neighbours->revision != browser->revision) {
        if (!app_can_afford(app, neighbours->cost))
            return;
        find(neighbours, view, function, side);
        neighbours->revision = browser->revision;
    }
    size_t count = fit_rows(&app->palette, area, neighbours->rows.count);
    for (size_t i = 0; i < count; i++) {
        const struct function_row *row = &neighbours->rows.items[i];
        struct pen pen = pen_at(&app->palette, area, (int)i);
        draw_share(&pen, percent_of(row->figures.total.weight, neighbours->total));
        if (row->function != NO_ID)
            draw_function(&pen, browser, row->function);
        else
            pen_text(&pen, ROLE_MUTED, side == NEIGHBOURS_CALLERS ? "(no caller)" : "(itself)");
    }
    struct pen first = pen_at(&app->palette, area, 0);
    if (!count)
        pen_text(&first, ROLE_MUTED, "        nothing");
}

void busiest_threads_draw(const struct app *app, struct rect area)
{
    if (area.height < 2 || area.width <= 0)
        return;
    draw_rule(pen_at(&app->palette, rect_take_top(&area, 1), 0), "Busiest threads", NULL);
    const struct thread_weights *threads = &app->browser->threads;
    size_t count = fit_rows(&app->palette, area, threads->count);
    for (size_t i = 0; i < count; i++) {
        const struct thread_weight *thread = &threads->items[i];
        struct pen pen = pen_at(&app->palette, area, (int)i);
        draw_share(&pen, browser_share(app->browser, thread->tally));
        pen_right(&pen, ROLE_MUTED, " %d", thread->tid);
        pen_name(&pen, ROLE_TEXT, thread->name, NULL);
    }
}
