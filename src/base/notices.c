#include "base/notices.h"

#include "base/alloc.h"
#include "base/string_pool.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

enum { NOTICE_LIMIT = 256 };

struct notices {
    pthread_mutex_t lock;
    struct string_pool texts;
};

struct notices *notices_new(void)
{
    struct notices *notices = xcalloc(1, sizeof *notices);
    pthread_mutex_init(&notices->lock, NULL);
    return notices;
}

void notices_free(struct notices *notices)
{
    if (!notices)
        return;
    string_pool_free(&notices->texts);
    pthread_mutex_destroy(&notices->lock);
    free(notices);
}

void notices_add(struct notices *notices, const char *format, ...)
{
    if (!notices)
        return;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&notices->lock);
    bool is_full = notices->texts.strings.count >= NOTICE_LIMIT;
    string_pool_intern(&notices->texts, is_full ? "further notices are not shown" : text);
    pthread_mutex_unlock(&notices->lock);
}

const char *notices_get(struct notices *notices, size_t index)
{
    pthread_mutex_lock(&notices->lock);
    const char *text =
        index < notices->texts.strings.count ? notices->texts.strings.items[index] : NULL;
    pthread_mutex_unlock(&notices->lock);
    return text;
}
