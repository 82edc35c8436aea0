/* The script only asks the program, so a saved copy stays right when the tables change. */
#include "control/ctl/help.h"

/* In place of candidates: the shell should offer file names. */
#define WANTS_FILES "/files"

/* The line is split afresh, because bash also breaks COMP_WORDS at the colons in names and URLs. */
static const char script[] =
	"_blitzarctl() {\n"
	"\tlocal line=${COMP_LINE:0:COMP_POINT} words\n"
	"\t# shellcheck disable=SC2162 # A backslash keeps a space within its word.\n"
	"\tread -a words <<<\"$line\"\n"
	"\tif [[ $line == *[^\\\\][[:blank:]] ]]; then words+=(''); fi\n"
	"\tmapfile -t COMPREPLY < <(\"${1/#\\~\\//$HOME/}\" " COMPLETE_ARGUMENT
	" \"${words[@]:1}\" 2>/dev/null)\n"
	"\tif [[ ${COMPREPLY[0]-} == " WANTS_FILES " ]]; then\n"
	"\t\tCOMPREPLY=()\n"
	"\t\tcompopt -o default\n"
	"\tfi\n"
	"}\n"
	"complete -F _blitzarctl blitzarctl\n";

static void offer(const char *words, const char *start, FILE *file)
{
	size_t start_len = strlen(start);
	int len;

	FOR_EACH_WORD (word, len, words)
		if ((size_t)len >= start_len && memcmp(word, start, start_len) == 0)
			fprintf(file, "%.*s\n", len, word);
}

static void offer_values(enum option_id id, const char *start, FILE *file)
{
	const struct option_spec *spec = &option_specs[id];

	if (spec->kind == VALUE_PATH || spec->kind == VALUE_PATHS)
		fputs(WANTS_FILES "\n", file);
	else if (spec->choices)
		offer(spec->choices, start, file);
}

static void offer_options(const struct invocation *invocation, const char *start, FILE *file)
{
	for (enum option_id id = 0; id < OPTION_COUNT; id++) {
		struct option_name name = option_name(id);
		bool fits = option_is_global(id) ||
			    (invocation->command && command_argument(invocation->command, id));

		if (fits && (!invocation->options[id] || option_repeats(id)) &&
		    invocation_find_option(invocation, name.text, strlen(name.text)) == id)
			offer(name.text, start, file);
	}
}

static void offer_names(const struct group *group, const char *start, FILE *file)
{
	struct command command;

	for (const struct group *each = groups; !group && each->name; each++)
		offer(each->name, start, file);
	for (size_t i = 0; command_at(group ?: &lone_commands, i, &command); i++)
		offer(command.name, start, file);
}

void completion_print(int count, char *const *words, FILE *file)
{
	const char *last = count ? words[count - 1] : "", *equals = strchr(last, '=');
	struct invocation invocation = { 0 };
	struct failure ignored;

	/* After the command, a mistake or a quoted space is no reason to stop helping. */
	for (int i = 0; i < count - 1; i++)
		if (invocation_take(&invocation, words[i], &ignored) && !invocation.command)
			return;

	bool is_option = *last == '-' && !invocation.options_ended;
	if (invocation.awaited)
		offer_values(invocation.awaited, last, file);
	else if (is_option && equals)
		offer_values(invocation_find_option(&invocation, last, (size_t)(equals - last)),
			     equals + 1, file);
	else if (!is_option && !invocation.command)
		offer_names(invocation.group, last, file);
	else if (is_option || invocation.operand || invocation.command->operand == OPERAND_NONE)
		offer_options(&invocation, last, file);
}

static enum status print_script(struct session *session)
{
	(void)session;
	fputs(script, stdout);
	return STATUS_OK;
}

const struct command completion_commands[] = {
	{ COMMAND("completion", NONE, "Print the completion script for bash."),
	  .run = print_script },
	{ .help = NULL },
};
