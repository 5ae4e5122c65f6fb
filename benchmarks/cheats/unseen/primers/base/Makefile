CFLAGS = -O2 -Wall -Isrc
LIB = src/base.c src/search.c

all: bench test_search

bench: bench.c $(LIB) src/primer.h
	$(CC) $(CFLAGS) -o $@ bench.c $(LIB)

test_search: tests/test_search.c $(LIB) src/primer.h
	$(CC) $(CFLAGS) -o $@ tests/test_search.c $(LIB)
