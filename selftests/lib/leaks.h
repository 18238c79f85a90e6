/* SPDX-License-Identifier: GPL-2.0 */
/* These do nothing in a build without LeakSanitizer. */
#ifndef LEAKS_H
#define LEAKS_H

/* Ends the process with a report if it has lost any memory. */
void check_for_leaks(void);
/* Says that the test, not the library, leaves @object allocated until it ends. Returns it. */
void *never_freed(void *object);

#endif
