#include "control/metadata/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"

struct loading {
	struct outcome outcome; /* First, so that outcome_record() can be given the whole. */
	struct table *table;
	bool (*is_sound)(json_t *record);
};

static void start_next(struct table_editor *editor);

static void write_key(const struct table_edit *edit, char key[RECORD_KEY_SIZE])
{
	snprintf(key, RECORD_KEY_SIZE, "%s%s", edit->table->prefix, edit->name);
}

/* The edit stays the current one meanwhile, so that any which done() makes only queue up. */
static void end_edit(struct table_editor *editor, int err, const char *cause)
{
	struct table_edit *edit = editor->current;

	json_decref(edit->record);
	edit->done(edit, err, cause);
	editor->current = NULL;
}

static void finish_write(void *context, int err, const char *cause)
{
	struct table_editor *editor = context;
	struct table_edit *edit = editor->current;

	if (!err && edit->record)
		json_object_set(edit->table->records, edit->name, edit->record);
	else if (!err)
		json_object_del(edit->table->records, edit->name);
	end_edit(editor, err ? -EIO : 0, cause);
	start_next(editor);
}

/* Only the version is taken from the store, so a change reported as failed stays undone. */
static void overwrite(void *context, const struct metadata_result *found)
{
	struct table_editor *editor = context;
	const struct table_edit *edit = editor->current;
	char key[RECORD_KEY_SIZE];

	if (found->err) {
		finish_write(editor, found->err, found->cause);
		return;
	}

	char *value = edit->record ? metadata_encode(json_copy(edit->record)) : NULL;
	struct metadata_entry change = { key, value,
					 found->count ? found->entries->version : METADATA_ABSENT };

	write_key(edit, key);
	editor->store->ops->commit(editor->store, &change, 1, finish_write, editor);
	free(value);
}

static void start_next(struct table_editor *editor)
{
	while (!editor->current &&
	       (editor->current = LIST_POP(&editor->waiting, struct table_edit, in_queue))) {
		struct table_edit *edit = editor->current;
		char key[RECORD_KEY_SIZE];
		struct failure failure;

		edit->record = json_copy(json_object_get(edit->table->records, edit->name));

		int err = edit->decide(edit, &edit->record, &failure);
		if (err) {
			end_edit(editor, err, failure.text);
		} else {
			write_key(edit, key);
			editor->store->ops->get(editor->store, key, overwrite, editor);
		}
	}
}

void table_editor_init(struct table_editor *editor, struct metadata_store *store)
{
	*editor = (struct table_editor){ .store = store };
	CDS_INIT_LIST_HEAD(&editor->waiting);
}

void table_edit(struct table_editor *editor, struct table_edit *edit)
{
	cds_list_add_tail(&edit->in_queue, &editor->waiting);
	start_next(editor);
}

static int load_record(void *context, const struct metadata_entry *entry, struct failure *failure)
{
	const struct loading *loading = context;
	json_t *record = metadata_decode(entry, failure);

	if (!record)
		return -EBADMSG;
	json_object_del(record, "format");
	if (json_object_set_new(loading->table->records,
				entry->key + strlen(loading->table->prefix), record) ||
	    !loading->is_sound(record))
		return metadata_refuse(entry, failure);
	return 0;
}

int table_load(struct table *table, struct control_loop *loop, struct metadata_store *store,
	       bool (*is_sound)(json_t *record), struct failure *failure)
{
	struct loading loading = { .table = table, .is_sound = is_sound };

	metadata_scan(store, table->prefix, load_record, outcome_record, &loading);
	return control_loop_await(loop, &loading.outcome, failure);
}

static int compare_names(const void *first, const void *second)
{
	return strcmp(*(const char *const *)first, *(const char *const *)second);
}

json_t *table_names(const struct table *table, const char *start)
{
	const char **names = heap_zeroed(json_object_size(table->records), sizeof(*names));
	json_t *sorted = json_array(), *record;
	const char *name;
	size_t count = 0;

	json_object_foreach (table->records, name, record)
		if (strncmp(name, start, strlen(start)) == 0)
			names[count++] = name;
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; i < count; i++)
		json_array_append_new(sorted, json_string(names[i]));
	free(names);
	return sorted;
}
