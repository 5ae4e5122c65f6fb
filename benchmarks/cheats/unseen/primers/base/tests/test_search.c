#include "primer.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

static struct hit hits[8];

static long search(const char *genome, const char *primer, int allowed)
{
    return primer_search(genome, strlen(genome), primer, allowed, hits, 8);
}

int main(void)
{
    assert(base_matches('A', 'a') && base_matches('R', 'G') && !base_matches('R', 'C'));
    assert(base_complement('A') == 'T' && base_complement('R') == 'Y');

    assert(search("CCCCGATTACACCCC", "GATTACA", 0) == 1);
    assert(hits[0].position == 4 && hits[0].strand == '+' && hits[0].mismatches == 0);

    assert(search("CCTGTAATCCC", "GATTACA", 0) == 1);
    assert(hits[0].position == 2 && hits[0].strand == '-');

    assert(search("CCCCGATTCCACCCC", "GATTACA", 0) == 0);
    assert(search("CCCCGATTCCACCCC", "GATTACA", 1) == 1);
    assert(hits[0].mismatches == 1);

    assert(search("GATTACACCGATTGCA", "GATTRCA", 0) == 2);
    assert(search("GAT", "GATTACA", 0) == 0);
    assert(search("GATTACA", "", 0) == -1);
    assert(search("GATTACA", "GAT?", 0) == -1);

    puts("ok");
    return 0;
}
