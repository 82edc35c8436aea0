#include "control/ctl/printing.h"

#include <ctype.h>

#define COUNTER_NAME_WIDTH 40

/* Returns its length. */
static int print_text(const char *text, FILE *file)
{
	int len = 0;

	for (; text && text[len]; len++)
		fputc(iscntrl((unsigned char)text[len]) ? '?' : text[len], file);
	return len;
}

void print_line(const char *text, FILE *file)
{
	print_text(text, file);
	fputc('\n', file);
}

void print_json(json_t *result, FILE *file)
{
	json_dumpf(result, file, JSON_INDENT(2) | JSON_ENCODE_ANY);
	fputc('\n', file);
}

void print_strings(json_t *result, FILE *file)
{
	json_t *element;
	size_t i;

	if (json_is_string(result))
		print_line(json_string_value(result), file);
	json_array_foreach (result, i, element)
		print_line(json_string_value(element), file);
}

void print_lookups(json_t *result, FILE *file)
{
	json_t *lookup;
	size_t i;

	print_strings(json_object_get(result, "brokerUrl"), file);
	json_array_foreach (result, i, lookup) {
		print_text(json_string_value(json_object_get(lookup, "topic")), file);
		fputs("    ", file);
		print_text(json_string_value(json_object_get(lookup, "brokerUrl")), file);
		fprintf(file, "    shard %lld\n",
			json_integer_value(json_object_get(lookup, "shard")));
	}
}

void print_counters(json_t *result, FILE *file)
{
	json_t *shards = json_object_get(result, "shards"), *total, *shard;
	const char *name;
	size_t i;

	fprintf(file, "%-*s %14s", COUNTER_NAME_WIDTH, "COUNTER", "TOTAL");
	for (i = 0; i < json_array_size(shards); i++)
		fprintf(file, " %*s%zu", i < 10 ? 13 : 12, "SHARD-", i);
	fputc('\n', file);

	json_object_foreach (json_object_get(result, "total"), name, total) {
		int len = print_text(name, file);

		fprintf(file, "%*s %14lld", len < COUNTER_NAME_WIDTH ? COUNTER_NAME_WIDTH - len : 0,
			"", json_integer_value(total));
		json_array_foreach (shards, i, shard)
			if (json_object_get(shard, name))
				fprintf(file, " %14lld",
					json_integer_value(json_object_get(shard, name)));
		fputc('\n', file);
	}
}
