#include "base/errand.h"

#include "base/worker.h"

static void *serve(void *argument)
{
    struct errand *errand = argument;
    pthread_mutex_lock(&errand->lock);
    while (!errand->is_stopping) {
        uint64_t requests = errand->requests;
        if (requests == errand->served) {
            pthread_cond_wait(&errand->woken, &errand->lock);
            continue;
        }
        pthread_mutex_unlock(&errand->lock);
        errand->run(errand->argument);
        pthread_mutex_lock(&errand->lock);
        errand->served = requests;
        if (errand->changed >= 0)
            wakeup_signal(errand->changed);
    }
    pthread_mutex_unlock(&errand->lock);
    return NULL;
}

bool errand_start(struct errand *errand, const char *name, struct error *error)
{
    errand->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    errand->woken = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    errand->is_started = worker_start(&errand->thread, name, serve, errand, error);
    return errand->is_started;
}

void errand_stop(struct errand *errand)
{
    if (!errand->is_started)
        return;
    errand->is_stopping = true;
    errand_request(errand);
    pthread_join(errand->thread, NULL);
    errand->is_started = false;
}

void errand_request(struct errand *errand)
{
    pthread_mutex_lock(&errand->lock);
    errand->requests++;
    pthread_mutex_unlock(&errand->lock);
    pthread_cond_signal(&errand->woken);
}

bool errand_is_idle(struct errand *errand)
{
    pthread_mutex_lock(&errand->lock);
    bool is_idle = errand->requests == errand->served;
    pthread_mutex_unlock(&errand->lock);
    return is_idle;
}
