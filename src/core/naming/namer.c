#include "core/namer.h"

#include "base/alloc.h"
#include "base/number.h"
#include "base/worker.h"
#include "core/naming/file_namer.h"
#include "core/naming/kernel_namer.h"
#include "symbols/kallsyms.h"

/* Bounds how long the profile's lock is held, and how long it takes to stop. */
enum { BATCH_SIZE = 2048 };

struct namer {
    struct profile *profile;
    int changed;
    pthread_t thread;

    /* The thread's own. */
    size_t next_location;
    struct questions questions;
    struct answers answers;
    struct file_namer *files;
    struct kernel_namer *kernel;

    pthread_mutex_t lock;
    pthread_cond_t woken;
    uint64_t wakes, wakes_served;
    atomic_bool is_stopping;
};

static void take_questions(struct namer *namer, size_t end)
{
    struct profile *profile = namer->profile;
    namer->questions.list.count = 0;
    for (; namer->next_location < end && namer->questions.list.count < BATCH_SIZE;
         namer->next_location++) {
        location_id location = (location_id)namer->next_location;
        struct frame frame = profile->stacks.frames.items[location];
        if (!names_of(&profile->names, location).count)
            vec_push(&namer->questions.list,
                     (struct question){location, profile->modules.items[frame.module],
                                       frame.offset - (frame.is_return && frame.offset)});
    }
}

static void answer_without_symbols(const struct question *question, struct answers *answers)
{
    struct module *module = question->module;
    bool is_anonymous = module->kind == MODULE_ANONYMOUS;
    struct function function = {
        .name = "[unknown]",
        .object = module->name,
        .kind = is_anonymous ? CODE_JIT : CODE_LIBRARY,
        .is_unnamed = true,
    };
    answers_begin(answers, question->location, 0, 0);
    answers_add_frame(answers, (struct answer_frame){.function = function});
}

static void answer(struct namer *namer, const struct question *question)
{
    switch (question->module->kind) {
    case MODULE_FILE:
    case MODULE_VDSO:
        file_namer_answer(namer->files, question, &namer->answers);
        break;
    case MODULE_KERNEL:
        kernel_namer_answer(namer->kernel, question, &namer->answers);
        break;
    default:
        answer_without_symbols(question, &namer->answers);
    }
}

/* Names every location that the samples so far can have, and publishes those samples. */
static void name_new_locations(struct namer *namer)
{
    struct profile *profile = namer->profile;
    profile_lock(profile);
    size_t end = profile->stacks.frames.count;
    uint64_t position = profile->log.end;
    while (namer->next_location < end && !namer->is_stopping) {
        take_questions(namer, end);
        profile_unlock(profile);
        vec_for_each (question, &namer->questions.list)
            answer(namer, question);
        profile_lock(profile);
        answers_store(&namer->answers, profile);
    }
    if (namer->next_location == end && position > profile->log.published)
        profile_publish(profile, position);
    profile_unlock(profile);
}

static void *run_namer(void *argument)
{
    struct namer *namer = argument;
    pthread_mutex_lock(&namer->lock);
    while (!namer->is_stopping) {
        uint64_t wakes = namer->wakes;
        if (wakes == namer->wakes_served) {
            pthread_cond_wait(&namer->woken, &namer->lock);
            continue;
        }
        pthread_mutex_unlock(&namer->lock);
        name_new_locations(namer);
        pthread_mutex_lock(&namer->lock);
        namer->wakes_served = wakes;
        wakeup_signal(namer->changed);
    }
    pthread_mutex_unlock(&namer->lock);
    return NULL;
}

static void release(struct namer *namer)
{
    file_namer_free(namer->files);
    kernel_namer_free(namer->kernel);
    vec_free(&namer->questions.list);
    pthread_cond_destroy(&namer->woken);
    pthread_mutex_destroy(&namer->lock);
    free(namer);
}

struct namer *namer_start(struct profile *profile, int changed, struct error *error)
{
    struct namer *namer = xcalloc(1, sizeof *namer);
    namer->profile = profile;
    namer->changed = changed;
    namer->files = file_namer_new(profile);
    namer->kernel = kernel_namer_new(&profile->origin, KALLSYMS_PATH);
    pthread_mutex_init(&namer->lock, NULL);
    pthread_cond_init(&namer->woken, NULL);
    if (worker_start(&namer->thread, "ptop-names", run_namer, namer, error))
        return namer;
    release(namer);
    return NULL;
}

void namer_free(struct namer *namer)
{
    if (!namer)
        return;
    namer->is_stopping = true;
    namer_wake(namer);
    pthread_join(namer->thread, NULL);
    release(namer);
}

void namer_wake(struct namer *namer)
{
    pthread_mutex_lock(&namer->lock);
    namer->wakes++;
    pthread_mutex_unlock(&namer->lock);
    pthread_cond_signal(&namer->woken);
}

enum naming_state namer_state(struct namer *namer)
{
    pthread_mutex_lock(&namer->lock);
    bool is_behind = namer->wakes != namer->wakes_served;
    pthread_mutex_unlock(&namer->lock);
    return is_behind ? NAMING_SYMBOLS : NAMING_DONE;
}
