#include "cli/console.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/worker.h"
#include "cli/options.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/eventfd.h>

static volatile sig_atomic_t interrupt_wakeup = -1;

void console_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);

    /* One write, so that it does not interleave with a launched command's output. */
    struct buffer message = {0};
    char *rest = text;
    for (const char *line; (line = strtok_r(rest, "\n", &rest));) {
        buffer_append_text(&message, message.size ? "      " : "ptop: ");
        text_append_printable(&message, line);
        buffer_append_char(&message, '\n');
    }
    fputs(buffer_text(&message), stderr);
    buffer_free(&message);
    free(text);
}

int console_fail(const struct error *error)
{
    console_say("%s", error->text);
    return error->is_usage ? EXIT_USAGE : EXIT_FAILURE;
}

void console_say_notices(struct notices *notices, size_t *printed)
{
    for (const char *notice; (notice = notices_get(notices, *printed)); ++*printed)
        console_say("%s", notice);
}

static void note_interrupt(int signal_number)
{
    int saved = errno;
    wakeup_signal(interrupt_wakeup);
    errno = saved;
}

int console_catch_interrupts(void)
{
    if (interrupt_wakeup >= 0)
        return interrupt_wakeup;
    interrupt_wakeup = wakeup_open(NULL);
    if (interrupt_wakeup < 0)
        return -1;
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Under nohup a hang-up stays ignored. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    return interrupt_wakeup;
}

int console_take_interrupts(void)
{
    eventfd_t count;
    return eventfd_read(interrupt_wakeup, &count) == 0 ? (int)count : 0;
}
