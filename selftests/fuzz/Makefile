# SPDX-License-Identifier: GPL-2.0
# The libFuzzer targets. From the top of the tree: make -f selftests/fuzz/Makefile
OUT ?= build/fuzz
FUZZ_CC ?= clang-14
FUZZ_CFLAGS ?= -O1 -g

SANITIZE := -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FLAGS := -std=gnu11 -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE -Ilib/include -Iinclude/uapi -iquote lib

objects = $(patsubst %.c,$(OUT)/obj/%.o,$(1))
WIRE := $(call objects,selftests/fuzz/wire.c kernel/base/parse.c)
LIBRARY := $(call objects,$(filter-out lib/fabric/%,$(wildcard lib/*.c lib/*/*.c)))

.PHONY: all
all: $(OUT)/wire $(OUT)/records

$(OUT)/wire: $(WIRE)
$(OUT)/records: $(call objects,selftests/fuzz/records.c selftests/fuzz/plain.c) $(LIBRARY)
$(OUT)/wire $(OUT)/records: $(call objects,selftests/fuzz/fuzz.c)
	$(FUZZ_CC) $(FUZZ_CFLAGS) $(SANITIZE) -o $@ $^ -luring

$(WIRE): FLAGS += -Iselftests/fuzz/include -Ikernel
$(LIBRARY): FLAGS += $(foreach name,mmap munmap madvise ioctl,-D$(name)=plain_$(name))
$(call objects,lib/base/command.c): FLAGS += -Dopen=plain_open

$(OUT)/obj/%.o: %.c selftests/fuzz/Makefile
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FLAGS) $(FUZZ_CFLAGS) $(SANITIZE) -MMD -MP -c -o $@ $<

-include $(shell find $(OUT) -name '*.d' 2>/dev/null)
