#ifndef CRC_H
#define CRC_H

#include <stddef.h>
#include <stdint.h>

/* Returns the CRC-32 of the bytes, as in zip files. */
uint32_t crc32_of(const unsigned char *bytes, size_t size);

#endif
