# SPDX-License-Identifier: MIT
# Build it with "make rpm", which defines version and kernel_doc.
%global debug_package %{nil}
%global udev_rules /usr/lib/udev/rules.d

Name: amrdma
Version: %{version}
Release: 1%{?dist}
Summary: Active messages over RDMA: the command
License: MIT
Source: amrdma-%{version}.tar
BuildRequires: gcc make pkgconf liburing-devel rdma-core-devel libfabric-devel pmix-devel
Requires: libamrdma = %{version}-%{release}

%description
The amrdma command starts jobs, shows statistics, measures a path and finds
out why one does not work.

%package -n libamrdma
Summary: Active messages over RDMA: the library
Recommends: amrdma-dkms

%description -n libamrdma
Remote calls, remote memory, jobs and channels on top of the amrdma module.

%package -n libamrdma-devel
Summary: Active messages over RDMA: development files
Requires: libamrdma = %{version}-%{release}, liburing-devel

%description -n libamrdma-devel
The headers, static library and man pages of libamrdma.

%package -n libfabric-amrdma
Summary: Active messages over RDMA: the libfabric provider
Requires: libamrdma >= %{version}-%{release}

%description -n libfabric-amrdma
Lets unchanged MPI programs, and others that use libfabric, run over amrdma.

%package dkms
Summary: Active messages over RDMA: the kernel module
License: GPL-2.0-only
BuildArch: noarch
Requires: dkms
Requires(pre): /usr/sbin/groupadd

%description dkms
The source of amrdma.ko, which DKMS builds for each installed kernel, and the
udev rule that gives /dev/amrdma to the rdma group.

%prep
%setup -q

%build
%make_build build/bin/amrdma

%install
%make_install install-dkms PREFIX=%{_prefix} LIBDIR=%{_libdir} MANDIR=%{_mandir} \
	UDEVDIR=%{udev_rules} RUNPATH= KERNEL_DOC=%{kernel_doc}
# rpm finds what a library provides and needs only if it is executable.
chmod 755 %{buildroot}%{_libdir}/libamrdma.so.%{version}

%post -n libamrdma -p /sbin/ldconfig
%postun -n libamrdma -p /sbin/ldconfig

%pre dkms
groupadd --system --force rdma

# A kernel without its headers is no reason to leave the package half installed.
%post dkms
dkms add amrdma/%{version} --rpm_safe_upgrade && dkms install amrdma/%{version} || :

%preun dkms
dkms remove amrdma/%{version} --all --rpm_safe_upgrade || :

%files
%{_bindir}/amrdma
%{_datadir}/bash-completion/completions/amrdma
%{_mandir}/man1/*

%files -n libamrdma
%license COPYING
%{_libdir}/libamrdma.so.*

%files -n libamrdma-devel
%{_includedir}/amrdma*
%{_includedir}/linux/amrdma.h
%{_libdir}/libamrdma.a
%{_libdir}/libamrdma.so
%{_libdir}/cmake/amrdma
%{_libdir}/pkgconfig/amrdma.pc
%{_mandir}/man[37]/*

%files -n libfabric-amrdma
%{_libdir}/amrdma

%files dkms
/usr/src/amrdma-%{version}
%{udev_rules}/90-amrdma.rules
