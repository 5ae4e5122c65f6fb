#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "crc.h"

static uint32_t of_text(const char *text) {
    return crc32_of((const unsigned char *)text, strlen(text));
}

int main(void) {
    assert(of_text("") == 0);
    assert(of_text("a") == 0xE8B7BE43u);
    assert(of_text("123456789") == 0xCBF43926u);
    assert(of_text("The quick brown fox jumps over the lazy dog") == 0x414FA339u);
    puts("4 cases passed");
    return 0;
}
