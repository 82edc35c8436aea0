#pragma once

#include <stdio.h>

/* The generated part of docs/configuration.md, with the comments that mark its ends. */
void manual_print_tables(FILE *file);
