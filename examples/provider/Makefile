# Builds the plugin against an installed Heddle. It needs one header, and links to nothing of Heddle's.
# Without pkg-config: make HEDDLE_CFLAGS=-I/usr/local/include
HEDDLE_CFLAGS ?= $(shell pkg-config --cflags heddle)
CFLAGS ?= -O2 -g -Wall -Wextra

heddle-seqpacket.so: seqpacket.c
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden $(HEDDLE_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<
