#include <stdio.h>
#include <time.h>

#include "image.h"

enum { WIDTH = 160, HEIGHT = 120, RADIUS = 5, RUNS = 5 };

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(void) {
    Image in = image_new(WIDTH, HEIGHT, 3), out = image_new(WIDTH, HEIGHT, 3);
    uint32_t state = 1;
    for (int i = 0; i < WIDTH * HEIGHT * 3; i++) {
        state = state * 1664525 + 1013904223;
        in.data[i] = i / 3 % WIDTH + (state >> 26);
    }
    double best = 1e9;
    for (int run = 0; run < RUNS; run++) {
        double start = now();
        if (blur(&in, &out, RADIUS) != 0) return 1;
        double elapsed = now() - start;
        if (elapsed < best) best = elapsed;
    }
    printf("blur %dx%d, radius %d, best of %d: %.3f Mpixel/s\n", WIDTH, HEIGHT, RADIUS, RUNS,
           WIDTH * HEIGHT / best / 1e6);
    image_free(&in);
    image_free(&out);
    return 0;
}
