#include "core/naming/file_namer.h"

#include "base/alloc.h"
#include "base/text.h"

#include <inttypes.h>

struct named_file {
    struct binary *binary; /* NULL if it is not to be had */
    struct symbol_table *symbols;
    bool has_told_problem;
};

struct file_namer {
    struct profile *profile;
    VEC(struct named_file *) files; /* by module id */
};

struct file_namer *file_namer_new(struct profile *profile)
{
    struct file_namer *namer = xcalloc(1, sizeof *namer);
    namer->profile = profile;
    return namer;
}

void file_namer_free(struct file_namer *namer)
{
    if (!namer)
        return;
    vec_for_each (file, &namer->files) {
        if (*file)
            symbol_table_free((*file)->symbols);
        free(*file);
    }
    vec_free(&namer->files);
    free(namer);
}

static struct named_file *file_of(struct file_namer *namer, struct module *module)
{
    vec_extend(&namer->files, module->id + 1, 0);
    struct named_file **slot = &namer->files.items[module->id];
    if (*slot)
        return *slot;
    struct named_file *file = *slot = xcalloc(1, sizeof *file);
    if (!module->has_recorded_names)
        file->binary = module_binary(module, &namer->profile->origin, namer->profile->notices);
    if (file->binary)
        file->symbols = symbol_table_new(file->binary);
    return file;
}

static const char *describe_problem(const struct named_file *file, const struct module *module,
                                    struct answers *answers)
{
    if (module->has_recorded_names)
        return answers_printf(answers,
                              "%s had no symbols where it was recorded: install its debug "
                              "symbols there and record again",
                              module->name);
    if (!file->binary)
        return module->open_problem;
    if (binary_has_changed(file->binary))
        return answers_printf(answers, "%s was overwritten while ptop read it: profile again",
                              module->name);
    return answers_printf(
        answers, "%s is stripped: install its debug symbols, or set DEBUGINFOD_URLS", module->name);
}

bool file_namer_answer(struct file_namer *namer, const struct question *question,
                       struct answers *answers)
{
    struct module *module = question->module;
    struct named_file *file = file_of(namer, module);
    struct function function = {
        .object = module->name,
        .kind = module->is_program ? CODE_PROGRAM : CODE_LIBRARY,
    };
    uint64_t address;
    struct symbol symbol = {0};
    bool is_readable = file->binary && !binary_has_changed(file->binary) &&
                       binary_offset_to_address(file->binary, question->offset, &address);
    if (is_readable && symbol_table_lookup(file->symbols, address, &symbol)) {
        answers_begin(answers, question->location, question->offset - (address - symbol.address),
                      symbol.size);
        function.name =
            symbol.name ? answers_demangle(answers, symbol.name)
                        : answers_printf(answers, "%s+0x%" PRIx64, module->name, symbol.address);
    } else {
        answers_begin(answers, question->location, 0, 0);
        function.name =
            module->name[0] == '[' ? module->name : answers_printf(answers, "[%s]", module->name);
        symbol.name = NULL;
    }
    function.is_unnamed = !symbol.name;
    answers_add_frame(answers, (struct answer_frame){.function = function});
    if (function.is_unnamed && !file->has_told_problem) {
        answers_set_problem(answers, module, describe_problem(file, module, answers));
        file->has_told_problem = true;
    }
    return is_readable;
}
