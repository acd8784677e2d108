/* Preloaded into a process, it counts the steps that change FAULT_FOLDER, and strikes at step number FAULT_STEP.
 *
 * "kill" ends the process halfway through that step. "full" grants files no new block from then on, for as long as
 * the file FAULT_FLAG exists. The file system still reports free room, as under a quota, so no look ahead helps.
 * A step is a write or a sync for "kill", and a write that needs a block for "full". Each adds `k` or `f` to FAULT_LOG.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BLOCK 4096
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static const char *folder, *flag;
static long fault_step, steps;
static char kind;
static int log_file;

__attribute__((constructor)) static void begin(void) {
    flag = getenv("FAULT_FLAG");
    fault_step = atol(getenv("FAULT_STEP"));
    kind = getenv("FAULT_KIND")[0];
    log_file = open(getenv("FAULT_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    folder = getenv("FAULT_FOLDER");
    unsetenv("LD_PRELOAD"); /* the programs that it starts are someone else's */
}

static int is_watched(int file) {
    char link[32], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return folder && readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, folder, strlen(folder));
}

static int strikes_now(char step) {
    syscall(SYS_write, log_file, &step, 1);
    if (step != kind || __sync_add_and_fetch(&steps, 1) != fault_step) return 0;
    if (kind == 'f') close(open(flag, O_WRONLY | O_CREAT, 0600));
    return 1;
}

/* An offset of -1 is the file's own. */
static ssize_t put(int file, const void *bytes, size_t size, off_t offset) {
    int dies = 0;
    struct stat status;
    if (size && is_watched(file) && !fstat(file, &status)) {
        off_t at = fcntl(file, F_GETFL) & O_APPEND ? status.st_size : offset < 0 ? lseek(file, 0, SEEK_CUR) : offset;
        off_t room = (status.st_size + BLOCK - 1) / BLOCK * BLOCK - at;
        if ((dies = strikes_now('k'))) {
            size /= 2;
        } else if (room < (off_t)size) {
            if (strikes_now('f')) room += size / 2 / BLOCK * BLOCK;
            if (!access(flag, F_OK)) {
                if (room <= 0) return errno = ENOSPC, -1;
                if (room < (off_t)size) size = room;
            }
        }
    }
    ssize_t done = offset < 0 ? syscall(SYS_write, file, bytes, size) : syscall(SYS_pwrite64, file, bytes, size, offset);
    if (dies) kill(getpid(), SIGKILL);
    return done;
}

ssize_t write(int file, const void *bytes, size_t size) { return put(file, bytes, size, -1); }
ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) { return put(file, bytes, size, offset); }
ssize_t pwrite64(int file, const void *bytes, size_t size, off_t offset) { return put(file, bytes, size, offset); }

static void before_sync(int file) {
    if (is_watched(file) && strikes_now('k')) kill(getpid(), SIGKILL);
}

int fsync(int file) { return before_sync(file), REAL(fsync)(file); }
int fdatasync(int file) { return before_sync(file), REAL(fdatasync)(file); }

/* The embedded engine is loaded so that it binds straight to the C library, past all of the above. */
void *dlopen(const char *name, int mode) { return REAL(dlopen)(name, mode & ~RTLD_DEEPBIND); }
