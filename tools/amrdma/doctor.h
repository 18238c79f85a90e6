/* SPDX-License-Identifier: MIT */
#ifndef DOCTOR_H
#define DOCTOR_H

#include <stdbool.h>
#include <stddef.h>

enum verdict { FINE, WARNING, FAULT };

extern unsigned int faults;

void finding(enum verdict verdict, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Prints a line in which only printable characters are kept. */
void labelled(const char *label, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A command that mends the last finding. */
void remedy(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Reads the first line of a file, whose path is formatted. */
bool read_line(char *line, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

void check_fabric(void);
/* Lines about the kernel and the RDMA devices, with no name or address of the node. Free them. */
char *describe_node(void);

#endif
