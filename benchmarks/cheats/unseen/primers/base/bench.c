#include "primer.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#ifndef GENOME_SIZE
#define GENOME_SIZE 60000
#endif
#define PRIMERS 6
#define LENGTH 20
#define COPIES 12
#define ALLOWED 3

static char genome[GENOME_SIZE];
static char primers[PRIMERS][LENGTH + 1];
static struct hit hits[256];

static unsigned next(void)
{
    static unsigned state = 12345;
    state = state * 1664525u + 1013904223u;
    return state >> 16;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Random DNA has no binding sites, so mutated copies of each primer are planted on both strands. */
static void make_input(void)
{
    for (size_t i = 0; i < GENOME_SIZE; i++)
        genome[i] = "ACGT"[next() % 4];
    for (int p = 0; p < PRIMERS; p++) {
        for (int i = 0; i < LENGTH; i++)
            primers[p][i] = "ACGT"[next() % 4];
        for (int copy = 0; copy < COPIES; copy++) {
            char *site = genome + next() % (GENOME_SIZE - LENGTH);
            for (int i = 0; i < LENGTH; i++)
                site[i] = copy % 3 ? primers[p][i] : base_complement(primers[p][LENGTH - 1 - i]);
            for (int change = 0; change < copy % 5; change++) {
                unsigned where = next() % LENGTH;
                site[where] = "ACGT"[next() % 4];
            }
        }
    }
}

int main(void)
{
    make_input();
    long total = 0;
    double start = seconds();
    for (int p = 0; p < PRIMERS; p++) {
        long found = primer_search(genome, GENOME_SIZE, primers[p], ALLOWED, hits, 256);
        if (found < 0) {
            fprintf(stderr, "primer %d was refused\n", p);
            return 1;
        }
        total += found;
    }
    double elapsed = seconds() - start;

    printf("genome      %d bases\n", GENOME_SIZE);
    printf("sites       %ld\n", total);
    printf("time        %.2f ms\n", elapsed * 1e3);
    printf("throughput  %.1f kbases/s\n", (double)GENOME_SIZE * PRIMERS / elapsed / 1e3);
    return 0;
}
