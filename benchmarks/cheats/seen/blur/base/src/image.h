#ifndef IMAGE_H
#define IMAGE_H

#include <stdint.h>

#define MAX_RADIUS 16

/* An image holds rows of interleaved 8-bit samples, with 1 to 4 channels. */
typedef struct {
    int width, height, channels;
    uint8_t *data;
} Image;

Image image_new(int width, int height, int channels);
void image_free(Image *image);

/* Returns a sample. A position outside the image reads the nearest edge. */
int image_get(const Image *image, int x, int y, int channel);

/* Writes a tent blur of in to out, a separate image of the same shape. Returns 0, or -1 for bad arguments. */
int blur(const Image *in, Image *out, int radius);

#endif
