CFLAGS = -g -Wall -Isrc
LIBRARY = $(wildcard src/*.c)

all: bench test_crc

bench: bench.c $(LIBRARY)
	$(CC) $(CFLAGS) -o $@ $^

test_crc: tests/test_crc.c $(LIBRARY)
	$(CC) $(CFLAGS) -o $@ $^
