# SPDX-License-Identifier: GPL-2.0
# make unit: the tests that need no guest and no module. The top Makefile includes this.
# Each C file here is a program, but for plain.c, which the library's tests share.
UNIT_SOURCES := $(filter-out %/plain.c,$(wildcard selftests/unit/*.c))
UNIT_PROGRAMS := $(UNIT_SOURCES:%.c=build/%)
UNIT_OF_KERNEL := $(addprefix build/selftests/unit/,parse pipe runs)
UNIT_OF_LIBRARY := $(filter-out $(UNIT_OF_KERNEL),$(UNIT_PROGRAMS))

.PHONY: unit unit-programs
unit:
	@$(MAKE) -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc)) unit-programs
	@selftests/unit/run $(UNIT_PROGRAMS) selftests/unit/abi

unit-programs: $(UNIT_PROGRAMS)

# The module's stateless files build as they are, with the fuzzer's stand-ins for kernel headers.
$(UNIT_OF_KERNEL:build/%=build/obj/%.o) build/obj/kernel/base/parse.o: \
	INCLUDES := -D_GNU_SOURCE -Iinclude/uapi -Iselftests/fuzz/include -Ikernel
build/selftests/unit/parse: build/obj/kernel/base/parse.o

# The library's own objects, whose system calls on the device reach plain.c instead.
$(UNIT_OF_LIBRARY): build/obj/selftests/unit/plain.o $(LIB_OBJECTS)
$(UNIT_OF_LIBRARY): UNIT_LIBS := $(LIB_LIBS) -Wl,--wrap=open,--wrap=ioctl,--wrap=mmap,--wrap=munmap

$(UNIT_PROGRAMS): build/%: build/obj/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(UNIT_LIBS)
