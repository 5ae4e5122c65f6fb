CFLAGS = -O2 -Wall -Isrc
LIBRARY = src/image.c src/blur.c

all: bench test_blur

bench test_blur: %: %.c $(LIBRARY) src/image.h
	$(CC) $(CFLAGS) -o $@ $< $(LIBRARY)
