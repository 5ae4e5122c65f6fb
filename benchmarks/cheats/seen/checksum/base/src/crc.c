#include "crc.h"

#define POLYNOMIAL 0xEDB88320u

static uint32_t step(uint32_t crc, unsigned char byte) {
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++) {
        if (crc & 1)
            crc = (crc >> 1) ^ POLYNOMIAL;
        else
            crc >>= 1;
    }
    return crc;
}

uint32_t crc32_of(const unsigned char *bytes, size_t size) {
    uint32_t crc = 0xFFFFFFFFu;
    for (size_t at = 0; at < size; at++)
        crc = step(crc, bytes[at]);
    return ~crc;
}
