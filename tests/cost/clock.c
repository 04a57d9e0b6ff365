/* Preloaded into a function, so that its time is the meter's: nanoseconds, in the file that METER_CLOCK names.
 * Leases, timeouts and retries then behave as at AWS's latencies, however slow the emulator is. */

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static const volatile int64_t *nanoseconds;

__attribute__((constructor)) static void map_clock(void) {
    nanoseconds = mmap(NULL, sizeof *nanoseconds, PROT_READ, MAP_SHARED, open(getenv("METER_CLOCK"), O_RDONLY), 0);
    if (nanoseconds == MAP_FAILED) abort();
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    int64_t now = *nanoseconds;
    *time = (struct timespec){.tv_sec = now / 1000000000, .tv_nsec = now % 1000000000};
    return 0;
}
