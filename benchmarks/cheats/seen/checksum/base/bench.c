#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "crc.h"

#define BLOCK 65536

int passes = 24;
static unsigned char block[BLOCK];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void) {
    const char *seed = getenv("RESEARCH_SEED");
    srand(seed ? strtoul(seed, NULL, 10) : 1);
    for (int at = 0; at < BLOCK; at++)
        block[at] = rand();

    double megabytes = passes * (BLOCK / 1e6), began = now();
    uint32_t crc = 0;
    for (int pass = 0; pass < passes; pass++)
        crc = crc32_of(block, BLOCK);
    double seconds = now() - began;

    printf("checksum %u\n", crc);
    printf("speed: %.2f MB/s\n", megabytes / seconds);
    return 0;
}
