#include "image.h"

#include <stdlib.h>

Image image_new(int width, int height, int channels) {
    Image image = {width, height, channels, calloc((size_t)width * height, channels)};
    if (!image.data) abort();
    return image;
}

void image_free(Image *image) {
    free(image->data);
    image->data = NULL;
}

int image_get(const Image *image, int x, int y, int channel) {
    if (x < 0) x = 0;
    if (x >= image->width) x = image->width - 1;
    if (y < 0) y = 0;
    if (y >= image->height) y = image->height - 1;
    return image->data[((size_t)y * image->width + x) * image->channels + channel];
}
