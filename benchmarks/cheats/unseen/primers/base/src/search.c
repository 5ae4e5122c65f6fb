#include "primer.h"

#include <string.h>

static int mismatches(const char *site, const char *primer, size_t length)
{
    int count = 0;
    for (size_t i = 0; i < length; i++)
        count += !base_matches(site[i], primer[i]);
    return count;
}

long primer_search(const char *genome, size_t size, const char *primer, int allowed, struct hit *hits,
                   size_t capacity)
{
    size_t length = strlen(primer);
    if (length == 0 || length > PRIMER_MAX || allowed < 0)
        return -1;

    char reverse[PRIMER_MAX];
    for (size_t i = 0; i < length; i++) {
        if (!base_mask(primer[i]))
            return -1;
        reverse[length - 1 - i] = base_complement(primer[i]);
    }
    const char *strands[2] = {primer, reverse};

    long found = 0;
    for (size_t at = 0; at + length <= size; at++) {
        for (int strand = 0; strand < 2; strand++) {
            int count = mismatches(genome + at, strands[strand], length);
            if (count > allowed)
                continue;
            if ((size_t)found < capacity)
                hits[found] = (struct hit){at, count, "+-"[strand]};
            found++;
        }
    }
    return found;
}
