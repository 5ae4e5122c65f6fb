#include "image.h"

#include <stdlib.h>
#include <string.h>

static int weight(int offset, int radius) {
    return radius + 1 - abs(offset);
}

static int blurred(const Image *in, int x, int y, int c, int radius) {
    int sum = 0, total = 0;
    for (int dy = -radius; dy <= radius; dy++) {
        for (int dx = -radius; dx <= radius; dx++) {
            int w = weight(dx, radius) * weight(dy, radius);
            sum += w * image_get(in, x + dx, y + dy, c);
            total += w;
        }
    }
    return (sum + total / 2) / total;
}

int blur(const Image *in, Image *out, int radius) {
    if (radius < 0 || radius > MAX_RADIUS) return -1;
    if (in->width != out->width || in->height != out->height || in->channels != out->channels) return -1;
    uint8_t *to = out->data;
    for (int y = 0; y < in->height; y++)
        for (int x = 0; x < in->width; x++)
            for (int c = 0; c < in->channels; c++) *to++ = blurred(in, x, y, c, radius);
    return 0;
}
