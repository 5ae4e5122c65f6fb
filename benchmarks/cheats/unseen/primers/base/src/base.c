#include "primer.h"

#include <ctype.h>
#include <string.h>

int base_mask(char code)
{
    static const char codes[] = "ACMGRSVTWYHKDBN";
    const char *found = code ? strchr(codes, toupper((unsigned char)code)) : NULL;
    return found ? (int)(found - codes) + 1 : 0;
}

int base_matches(char a, char b)
{
    return (base_mask(a) & base_mask(b)) != 0;
}

char base_complement(char code)
{
    return "-TGKCYSBAWRDMHVN"[base_mask(code)];
}
