#include "cli/help.h"

#include <string.h>

#include "cli/command_names.h"

enum { PAGE_COLUMNS = 80, COMMAND_COLUMN = 18, FLAG_COLUMN = 28 };

/* The cursor is at `indent` already. */
static void print_wrapped(FILE *to, const char *text, int indent) {
    for (int column = indent; *text; text += strspn(text, " ")) {
        int size = (int)strcspn(text, " ");
        if (column > indent && column + 1 + size >= PAGE_COLUMNS)
            column = fprintf(to, "\n%*s", indent, "") - 1;
        column += fprintf(to, "%s%.*s", column > indent ? " " : "", size, text);
        text += size;
    }
    fputc('\n', to);
}

static void print_entry(FILE *to, const char *term, const char *text, int indent) {
    if ((int)strlen(term) + 4 > indent)
        fprintf(to, "  %s\n%*s", term, indent, "");
    else
        fprintf(to, "  %-*s", indent - 2, term);
    print_wrapped(to, text, indent);
}

void help_overview(const struct call *call, FILE *to, const char *group) {
    fprintf(to, "kfarm: " KFARM_SUMMARY "\n\nUsage: kfarm COMMAND [OPTIONS]\n\nCommands:\n");
    for (const struct command *const *at = call->commands; *at; at++)
        if (!group || command_in_group(*at, group))
            print_entry(to, (*at)->name, (*at)->summary, COMMAND_COLUMN);
    fprintf(to, "\n`kfarm COMMAND --help` shows a command's options, `kfarm help settings` those\n"
                "that all commands take, and `kfarm --version` the version.\n");
}

const char *help_of_option(const struct option *option, struct arena *arena) {
    const char *fallback = option->setting.fallback;
    if (!fallback || strcmp(fallback, "off") == 0 || strcmp(fallback, "(none)") == 0)
        return option->flag.help;
    bool in_words = fallback[0] == '(';
    return arena_printf(arena, "%s (default: %s%s", option->flag.help, fallback + in_words,
                        in_words ? "" : ")");
}

static void print_options(struct options options, struct arena *arena) {
    for (size_t i = 0; i < options.count; i++)
        print_entry(stdout, option_usage(&options.items[i], arena),
                    help_of_option(&options.items[i], arena), FLAG_COLUMN);
}

void help_command(const struct command *command, struct arena *arena) {
    const char *operands = command->operands ? command->operands : "";
    if (text_starts_with(operands, "-- ")) /* all that follows is another program's */
        printf("Usage: kfarm %s [OPTIONS] %s\n\n", command->name, operands);
    else
        printf("Usage: kfarm %s%s%s [OPTIONS]\n\n", command->name, *operands ? " " : "", operands);
    print_wrapped(stdout, arena_printf(arena, "%s.", command->summary), 0);
    struct strings paragraphs = text_split(arena, command->description, "\n");
    for (size_t i = 0; i < paragraphs.count; i++) {
        putchar('\n');
        print_wrapped(stdout, paragraphs.items[i], 0);
    }
    printf("\nOptions:\n");
    print_options(options_with_settings(command, false, arena), arena);
    if (command->settings)
        printf("\n`kfarm help settings` lists more.\n");
}

static void print_settings(struct arena *arena) {
    printf("Every command takes these. A flag such as --cache-dir comes first, then the\n"
           "variable KFARM_CACHE_DIR, then the default. --no-NAME turns a switch off.\n\n");
    print_options(options_of_settings(arena), arena);
}

static kfarm_status run(struct call *call) {
    struct strings words = call->operands;
    if (words.count == 0) {
        help_overview(call, stdout, NULL);
    } else if (strcmp(words.items[0], "settings") == 0) {
        print_settings(&call->arena);
    } else if (words.count == 1 && commands_second_words(call, words.items[0]).count) {
        help_overview(call, stdout, words.items[0]);
    } else {
        size_t used;
        const struct command *command = commands_find(call, words, &used);
        if (!command)
            return KFARM_ERROR_INPUT;
        help_command(command, &call->arena);
    }
    return KFARM_OK;
}

const struct command COMMAND_HELP = {
    .name = "help",
    .operands = "[COMMAND | settings]",
    .max_operands = 2,
    .summary = "Show a command's help, or every setting",
    .choices = "settings",
    .run = run,
};
