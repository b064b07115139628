#include "ui/term/terminal.h"

#include "base/alloc.h"
#include "base/text.h"
#include "ui/term/curses.h"
#include "ui/term/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

struct terminal {
    SCREEN *screen;
    FILE *keyboard;
    int signals;
    bool has_unicode;
};

bool terminal_is_available(void)
{
    if (!isatty(STDOUT_FILENO))
        return false;
    if (isatty(STDIN_FILENO))
        return true;
    int keyboard = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    return keyboard >= 0 && close(keyboard) == 0;
}

bool terminal_check(struct error *error)
{
    if (!terminal_is_available())
        return error_set(error, "the screen needs a terminal, and there is none");
    const char *type = getenv("TERM");
    int status;
    if (!type || !*type)
        error_format(error, 0, false, "TERM is not set, so ptop cannot draw on this terminal");
    else if (setupterm(NULL, STDOUT_FILENO, &status) != OK)
        error_format(error, 0, false, "this machine does not know the terminal type \"%s\"", type);
    else {
        bool can_draw = tigetstr("cup") != NULL;
        del_curterm(cur_term);
        if (can_draw)
            return true;
        error_format(error, 0, false, "a terminal of type \"%s\" cannot move its cursor", type);
    }
    error_add_hint(error, "Most terminals work with: TERM=xterm-256color ptop ...");
    return false;
}

/* Over SSH the environment often names a UTF-8 locale that the machine does not have. */
static bool choose_locale(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    if (!setlocale(LC_CTYPE, "")) {
        const char *wanted = NULL;
        for (size_t i = 0; i < ARRAY_COUNT(variables) && !(wanted && *wanted); i++)
            wanted = getenv(variables[i]);
        if (wanted && (strcasestr(wanted, "utf-8") || strcasestr(wanted, "utf8")))
            setlocale(LC_CTYPE, "C.UTF-8");
    }
    return text_equals(nl_langinfo(CODESET), "UTF-8");
}

/* What endwin() would send, for a crash, where ncurses cannot be called. */
static int catch_signals(struct error *error)
{
    static const char *const capabilities[] = {"sgr0", "op", "cnorm", "rmkx", "rmcup"};
    struct buffer farewell = {0};
    int status;
    if (setupterm(NULL, STDOUT_FILENO, &status) == OK) {
        if (tigetstr("kmous"))
            buffer_append_text(&farewell, "\033[?1006;1000l");
        for (size_t i = 0; i < ARRAY_COUNT(capabilities); i++) {
            const char *sequence = tigetstr(capabilities[i]);
            if (sequence) /* without its padding, such as $<2> */
                buffer_append(&farewell, sequence, strcspn(sequence, "$"));
        }
        del_curterm(cur_term);
    }
    int wakeup = signals_catch(buffer_text(&farewell), error);
    buffer_free(&farewell);
    return wakeup;
}

static void set_modes(bool is_relayed, bool uses_mouse)
{
    struct termios modes;
    cbreak();
    noecho();
    nonl();
    if (tcgetattr(STDOUT_FILENO, &modes) == 0) {
        modes.c_cc[VMIN] = is_relayed ? 255 : 1;
        modes.c_iflag &= ~(tcflag_t)IXON;
        tcsetattr(STDOUT_FILENO, TCSANOW, &modes);
        def_prog_mode();
    }
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    leaveok(stdscr, TRUE);
    typeahead(-1);
    set_escdelay(25);
    curs_set(0);
    /* Terminals disagree with their own descriptions about these two. */
    define_key("\033[1~", KEY_HOME);
    define_key("\033[H", KEY_HOME);
    define_key("\033[4~", KEY_END);
    define_key("\033[F", KEY_END);
    if (has_colors()) {
        start_color();
        use_default_colors();
    }
    if (uses_mouse) {
        mousemask(BUTTON1_PRESSED | BUTTON1_RELEASED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
        mouseinterval(0);
    }
}

struct terminal *terminal_open(bool uses_mouse, struct error *error)
{
    int signals = terminal_check(error) ? catch_signals(error) : -1;
    if (signals < 0)
        return NULL;
    struct terminal *terminal = xcalloc(1, sizeof *terminal);
    terminal->signals = signals;
    terminal->has_unicode = choose_locale();
    bool is_relayed = !isatty(STDIN_FILENO);
    int keyboard = is_relayed ? signals_relay_keyboard() : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    terminal->keyboard = keyboard >= 0 ? fdopen(keyboard, "r") : NULL;
    use_tioctl(TRUE); /* the real size, whatever LINES and COLUMNS say */
    terminal->screen = terminal->keyboard ? newterm(NULL, stdout, terminal->keyboard) : NULL;
    if (!terminal->screen) {
        error_format(error, errno, false, "cannot take over the terminal");
        terminal_close(terminal);
        return NULL;
    }
    set_modes(is_relayed, uses_mouse);
    return terminal;
}

/* The shell may have the terminal back already, if Ctrl-Z stopped ptop's parent first. */
static void give_back(void)
{
    sigset_t background_write, previous;
    sigemptyset(&background_write);
    sigaddset(&background_write, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &background_write, &previous);
    endwin();
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void terminal_close(struct terminal *terminal)
{
    if (!terminal)
        return;
    if (terminal->screen) {
        give_back();
        delscreen(terminal->screen);
        clearerr(stdout); /* after a hang-up */
    }
    signals_release();
    if (terminal->keyboard)
        fclose(terminal->keyboard);
    free(terminal);
}

struct rect terminal_area(const struct terminal *terminal)
{
    return (struct rect){0, 0, COLS, LINES};
}

bool terminal_has_unicode(const struct terminal *terminal)
{
    return terminal->has_unicode;
}

static void adopt_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    clearok(curscr, TRUE);
}

enum terminal_event terminal_wait(struct terminal *terminal, int other, int timeout_ms)
{
    enum { KEYBOARD, SIGNALS, DISPLAY, OTHER };
    struct pollfd waits[] = {
        [KEYBOARD] = {fileno(terminal->keyboard), POLLIN},
        [SIGNALS] = {terminal->signals, POLLIN},
        [DISPLAY] = {STDOUT_FILENO, 0},
        [OTHER] = {other, POLLIN},
    };
    if (poll(waits, ARRAY_COUNT(waits), timeout_ms) < 0 || waits[SIGNALS].revents) {
        struct signal_news news = signals_take();
        if (news.ends)
            return TERMINAL_ENDED;
        if (news.suspends) {
            give_back();
            signals_suspend();
        }
        if (news.suspends || news.resizes) {
            adopt_size();
            return TERMINAL_CHANGED;
        }
    }
    if ((waits[KEYBOARD].revents | waits[DISPLAY].revents) & (POLLHUP | POLLERR | POLLNVAL))
        return TERMINAL_ENDED;
    return waits[OTHER].revents ? TERMINAL_OTHER_READY : TERMINAL_IDLE;
}

static struct input read_mouse(void)
{
    MEVENT event;
    if (getmouse(&event) != OK)
        return (struct input){INPUT_OTHER};
    int code = event.bstate & BUTTON4_PRESSED    ? INPUT_WHEEL_UP
               : event.bstate & BUTTON5_PRESSED  ? INPUT_WHEEL_DOWN
               : event.bstate & BUTTON1_PRESSED  ? INPUT_PRESS
               : event.bstate & BUTTON1_RELEASED ? INPUT_RELEASE
                                                 : INPUT_OTHER;
    return (struct input){code, event.x, event.y};
}

static int code_of_special_key(wint_t key)
{
    static const struct {
        wint_t key;
        int code;
    } codes[] = {
        {KEY_UP, INPUT_UP},         {KEY_DOWN, INPUT_DOWN},
        {KEY_LEFT, INPUT_LEFT},     {KEY_RIGHT, INPUT_RIGHT},
        {KEY_PPAGE, INPUT_PAGE_UP}, {KEY_NPAGE, INPUT_PAGE_DOWN},
        {KEY_HOME, INPUT_HOME},     {KEY_END, INPUT_END},
        {KEY_ENTER, INPUT_ENTER},   {KEY_BACKSPACE, INPUT_BACKSPACE},
        {KEY_F(1), INPUT_F1},
    };
    for (size_t i = 0; i < ARRAY_COUNT(codes); i++)
        if (codes[i].key == key)
            return codes[i].code;
    return INPUT_OTHER;
}

bool terminal_read(struct terminal *terminal, struct input *input)
{
    wint_t key;
    int kind = get_wch(&key);
    if (kind == ERR)
        return false;
    if (kind == KEY_CODE_YES)
        *input = key == KEY_MOUSE ? read_mouse() : (struct input){code_of_special_key(key)};
    else
        *input = (struct input){key == '\r'   ? INPUT_ENTER
                                : key == '\b' ? INPUT_BACKSPACE
                                              : (int)key};
    if (input->code == INPUT_CONTROL('l'))
        clearok(curscr, TRUE);
    return true;
}

void terminal_flush(struct terminal *terminal)
{
    refresh();
}
