/* Names code in ELF files from their symbols. For one thread. */
#pragma once

#include "core/naming/answers.h"
#include "symbols/symbol_table.h"

struct file_namer;

struct file_namer *file_namer_new(struct profile *profile);
void file_namer_free(struct file_namer *namer);

/* Always answers, with a stand-in if need be. Returns whether the module's file is at hand. */
bool file_namer_answer(struct file_namer *namer, const struct question *question,
                       struct answers *answers);
