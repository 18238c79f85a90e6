# SPDX-License-Identifier: MIT
# Installing and packaging. The top Makefile includes this.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
UDEVDIR ?= $(PREFIX)/lib/udev/rules.d
# The functions' man pages need this script, which comes with a kernel's headers.
KERNEL_DOC ?= $(wildcard $(KDIR)/scripts/kernel-doc)

PUBLIC_HEADERS := $(wildcard lib/include/amrdma.h* lib/include/amrdma/*)

.PHONY: install install-module install-dkms deb rpm

# One object, so that the names which the library's files share can be hidden.
build/lib/libamrdma.a: $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(LD) -r -o build/obj/amrdma.o $^
	objcopy --wildcard --keep-global-symbol='amrdma_*' build/obj/amrdma.o
	$(AR) rcs $@ build/obj/amrdma.o

# The installed command finds the installed library, under any prefix.
RUNPATH ?= $$ORIGIN/$(shell realpath -sm --relative-to='$(BINDIR)' '$(LIBDIR)')
build/install/amrdma: $(COMMAND_OBJECTS) $(LIB) FORCE
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) -Lbuild/lib -lamrdma $(COMMAND_LIBS) \
		$(if $(RUNPATH),-Xlinker -rpath -Xlinker '$(RUNPATH)')

# Not in libfabric's own folder, where jobs that have not asked for the provider could choose it.
build/install/libamrdma-fi.so: $(PROVIDER_OBJECTS) $(LIB) FORCE
	@mkdir -p $(@D)
	$(LINK_PROVIDER) -Lbuild/lib -lamrdma $(if $(RUNPATH),-Xlinker -rpath -Xlinker '$$ORIGIN/..')

CMAKE_FILES := build/install/amrdmaConfig.cmake build/install/amrdmaConfigVersion.cmake
build/install/%: tools/packaging/%.in FORCE
	@mkdir -p $(@D)
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
		-e 's|@LIB_TO_INCLUDE@|$(shell realpath -sm --relative-to='$(LIBDIR)' '$(INCLUDEDIR)')|' \
		-e 's|@VERSION@|$(VERSION)|' $< >$@

install: $(LIB) build/lib/libamrdma.a build/install/amrdma build/install/amrdma.pc $(CMAKE_FILES) \
		$(if $(PROVIDER),build/install/libamrdma-fi.so)
	$(if $(PROVIDER),install -Dt '$(DESTDIR)$(LIBDIR)/amrdma' build/install/libamrdma-fi.so)
	install -Dt '$(DESTDIR)$(BINDIR)' build/install/amrdma
	install -Dm644 build/lib/$(SONAME) '$(DESTDIR)$(LIBDIR)/libamrdma.so.$(VERSION)'
	ln -sf libamrdma.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libamrdma.so'
	install -m644 build/lib/libamrdma.a '$(DESTDIR)$(LIBDIR)'
	install -Dm644 -t '$(DESTDIR)$(INCLUDEDIR)' $(wildcard lib/include/amrdma.h*)
	install -Dm644 -t '$(DESTDIR)$(INCLUDEDIR)/amrdma' $(wildcard lib/include/amrdma/*)
	install -Dm644 -t '$(DESTDIR)$(INCLUDEDIR)/linux' include/uapi/linux/amrdma.h
	install -Dm644 -t '$(DESTDIR)$(LIBDIR)/cmake/amrdma' $(CMAKE_FILES)
	install -Dm644 -t '$(DESTDIR)$(LIBDIR)/pkgconfig' build/install/amrdma.pc
	install -Dm644 -t '$(DESTDIR)$(UDEVDIR)' tools/packaging/90-amrdma.rules
	install -Dm644 tools/packaging/completion.bash \
		'$(DESTDIR)$(PREFIX)/share/bash-completion/completions/amrdma'
	install -Dm644 -t '$(DESTDIR)$(MANDIR)/man1' Documentation/man/amrdma.1
	install -Dm644 -t '$(DESTDIR)$(MANDIR)/man7' Documentation/man/amrdma.7
ifneq ($(KERNEL_DOC),)
	rm -rf build/install/man3 && mkdir build/install/man3
	'$(KERNEL_DOC)' -man $(filter %.h,$(PUBLIC_HEADERS)) >build/install/man3/all
	awk -f tools/packaging/split-man.awk -v folder=build/install/man3 build/install/man3/all
	install -Dm644 -t '$(DESTDIR)$(MANDIR)/man3' build/install/man3/*.3
else
	@echo "No man pages for the functions: set KDIR or KERNEL_DOC to have them"
endif

install-module: module
	$(MAKE) -C $(KDIR) M=$(abspath $(MODULE_DIR)) INSTALL_MOD_PATH='$(DESTDIR)' modules_install

DKMS_SOURCE = $(DESTDIR)/usr/src/amrdma-$(VERSION)
install-dkms:
	install -Dm644 -t '$(DKMS_SOURCE)' Kbuild
	for file in kernel/*.c kernel/*/*.[ch]; do install -Dm644 $$file '$(DKMS_SOURCE)'/$$file || exit; done
	install -Dm644 -t '$(DKMS_SOURCE)/include/uapi/linux' include/uapi/linux/amrdma.h
	sed 's|@VERSION@|$(VERSION)|' tools/packaging/dkms.conf.in >'$(DKMS_SOURCE)/dkms.conf'

deb:
	@tools/packaging/make-deb $(VERSION)

rpm:
	@KERNEL_DOC='$(KERNEL_DOC)' tools/packaging/make-rpm $(VERSION)
