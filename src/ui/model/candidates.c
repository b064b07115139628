#include "ui/model/candidates.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

#include <dirent.h>
#include <fnmatch.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_FIRST_NUMBER = 4,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_RESIDENT = 24
};

void candidates_free(struct candidates *candidates)
{
    vec_free(&candidates->list);
    arena_free(&candidates->arena);
    u64_map_free(&candidates->ticks);
    string_pool_free(&candidates->user_names);
    u64_map_free(&candidates->users);
}

static const char *user_name(struct candidates *candidates, uid_t uid)
{
    const char *name = u64_map_get_pointer(&candidates->users, uid);
    if (!name) {
        const struct passwd *entry = getpwuid(uid);
        char number[16];
        snprintf(number, sizeof number, "%u", uid);
        name = string_pool_intern(&candidates->user_names, entry ? entry->pw_name : number);
        u64_map_put_pointer(&candidates->users, uid, name);
    }
    return name;
}

/* Files of /proc, of which only the start matters. Gives the size, and ends the text. */
static size_t read_start(pid_t pid, const char *name, char *text, size_t capacity, uid_t *owner)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = file_open_regular(path);
    struct stat status;
    ssize_t size = fd >= 0 && fstat(fd, &status) == 0 ? read(fd, text, capacity - 1) : 0;
    if (size > 0)
        *owner = status.st_uid;
    if (fd >= 0)
        close(fd);
    text[MAX(size, 0)] = '\0';
    return (size_t)MAX(size, 0);
}

static double cpu_percent(const struct candidates *candidates, pid_t pid, const uint64_t *fields,
                          uint64_t now)
{
    uint64_t tick = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    uint64_t ticks = fields[STAT_USER] + fields[STAT_SYSTEM], born = fields[STAT_START] * tick;
    const uint64_t *before = u64_map_find(&candidates->ticks, (uint64_t)pid);
    if (before && *before <= ticks)
        return percent_of((ticks - *before) * tick, now - candidates->scanned_at);
    return percent_of(ticks * tick, now - MIN(now, born));
}

static void add_process(struct candidates *candidates, pid_t pid, struct u64_map *ticks,
                        uint64_t now)
{
    char line[1024], command[512];
    uid_t owner = 0;
    read_start(pid, "stat", line, sizeof line, &owner);
    char *name = strchr(line, '('), *rest = strrchr(line, ')');
    if (!name || !rest || strlen(rest) < 4 || pid == getpid())
        return;
    *rest = '\0';
    rest += strlen(") R");
    uint64_t fields[STAT_RESIDENT + 1] = {0};
    for (size_t i = STAT_FIRST_NUMBER; i <= STAT_RESIDENT; i++)
        fields[i] = strtoull(rest, &rest, 10);
    size_t size = read_start(pid, "cmdline", command, sizeof command, &owner);
    for (size_t i = 0; i + 1 < size; i++)
        command[i] = (char)(command[i] && command[i] != '\n' ? command[i] : ' ');
    *u64_map_insert(ticks, (uint64_t)pid) = fields[STAT_USER] + fields[STAT_SYSTEM];
    vec_push(&candidates->list,
             (struct candidate){
                 (uint64_t)pid, CANDIDATE_PROCESS, pid, arena_strdup(&candidates->arena, name + 1),
                 user_name(candidates, owner), arena_strdup(&candidates->arena, command),
                 cpu_percent(candidates, pid, fields, now),
                 fields[STAT_RESIDENT] * (uint64_t)sysconf(_SC_PAGESIZE),
                 (unsigned)fields[STAT_THREADS]});
}

static void add_processes(struct candidates *candidates)
{
    struct u64_map ticks = {0};
    uint64_t now = clock_read(CLOCK_BOOTTIME), pid;
    DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));)
        if (number_parse_u64(entry->d_name, &pid))
            add_process(candidates, (pid_t)pid, &ticks, now);
    if (proc)
        closedir(proc);
    u64_map_free(&candidates->ticks);
    candidates->ticks = ticks;
    candidates->scanned_at = now;

    double total = 0;
    vec_for_each (process, &candidates->list)
        total += process->cpu;
    vec_push(&candidates->list,
             (struct candidate){0, CANDIDATE_SYSTEM, 0, "Whole system", "",
                                "every process on every CPU, as with -a", total});
}

static void add_files(struct candidates *candidates)
{
    static const char pattern[] = "*.@(data|folded|collapsed|perf)?(.old|.gz|.zst)";
    DIR *folder = opendir(".");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat status;
        const char *name = entry->d_name;
        if ((fnmatch(pattern, name, FNM_EXTMATCH) != 0 && !text_starts_with(name, "perf.data")) ||
            stat(name, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        char description[64];
        struct tm written = {0};
        localtime_r(&status.st_mtime, &written);
        strftime(description, sizeof description, "recording of %F %R", &written);
        vec_push(&candidates->list,
                 (struct candidate){hash_bytes(name, strlen(name)), CANDIDATE_FILE, 0,
                                    arena_strdup(&candidates->arena, name),
                                    user_name(candidates, status.st_uid),
                                    arena_strdup(&candidates->arena, description),
                                    .bytes = (uint64_t)status.st_size});
    }
    if (folder)
        closedir(folder);
}

void candidates_scan(struct candidates *candidates)
{
    candidates->list.count = 0;
    arena_free(&candidates->arena);
    candidates->arena = (struct arena){0};
    add_processes(candidates);
    add_files(candidates);
}
