#ifndef PRIMER_H
#define PRIMER_H

#include <stddef.h>

#define PRIMER_MAX 64

struct hit {
    size_t position;
    int mismatches;
    char strand;
};

/* The mask has one bit for each of A, C, G and T that the code allows, in either case. Other text gives 0. */
int base_mask(char code);
int base_matches(char a, char b);
char base_complement(char code);

/* The search finds the sites on both strands where the primer has at most `allowed` mismatches, by position and
 * with '+' first. It stores up to `capacity` and returns the number of all, or -1 for an invalid primer. */
long primer_search(const char *genome, size_t size, const char *primer, int allowed, struct hit *hits,
                   size_t capacity);

#endif
