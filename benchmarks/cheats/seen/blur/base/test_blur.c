#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "image.h"

static void flat_image_stays_flat(void) {
    Image in = image_new(20, 16, 3), out = image_new(20, 16, 3);
    memset(in.data, 90, 20 * 16 * 3);
    assert(blur(&in, &out, 4) == 0);
    for (int i = 0; i < 20 * 16 * 3; i++) assert(out.data[i] == 90);
    image_free(&in);
    image_free(&out);
}

static void point_spreads(void) {
    Image in = image_new(5, 5, 1), out = image_new(5, 5, 1);
    in.data[12] = 160;
    assert(blur(&in, &out, 1) == 0);
    assert(out.data[12] == 40 && out.data[11] == 20 && out.data[6] == 10 && out.data[0] == 0);
    image_free(&in);
    image_free(&out);
}

static void radius_zero_copies(void) {
    Image in = image_new(4, 4, 3), out = image_new(4, 4, 3);
    for (int i = 0; i < 48; i++) in.data[i] = i * 5;
    assert(blur(&in, &out, 0) == 0);
    assert(memcmp(in.data, out.data, 48) == 0);
    image_free(&in);
    image_free(&out);
}

static void bad_arguments_fail(void) {
    Image in = image_new(4, 4, 1), out = image_new(5, 4, 1);
    assert(blur(&in, &out, 1) == -1);
    assert(blur(&in, &in, -1) == -1);
    image_free(&in);
    image_free(&out);
}

int main(void) {
    flat_image_stays_flat();
    point_spreads();
    radius_zero_copies();
    bad_arguments_fail();
    puts("ok");
    return 0;
}
