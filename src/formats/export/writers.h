/* One writer for each export format. Each may reorder and merge the table's rows. */
#pragma once

#include "formats/export/stack_table.h"

void folded_write(struct stack_table *table, FILE *out);
void flame_write_svg(struct stack_table *table, FILE *out);
void flame_write_html(struct stack_table *table, FILE *out);
void pprof_write(struct stack_table *table, FILE *out);
void speedscope_write(struct stack_table *table, FILE *out);
void json_write(struct stack_table *table, FILE *out);
