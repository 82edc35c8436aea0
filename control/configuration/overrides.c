#include "control/configuration/overrides.h"

#include <errno.h>
#include <stdlib.h>

#include "conf/setting_value.h"
#include "dataplane/base/heap.h"
#include "dataplane/base/logging.h"

#define CONFIGURATION_KEY "/configuration"

struct loading {
	struct outcome outcome;
	json_t *overrides;
};

struct storing {
	struct metadata_store *store;
	char *record;
	completion_fn *done;
	void *context;
};

static bool is_object_of_texts(json_t *object)
{
	const char *key;
	json_t *value;

	json_object_foreach (object, key, value)
		if (!json_is_string(value))
			return false;
	return json_is_object(object);
}

static int decode(const struct metadata_entry *entry, json_t **overrides, struct failure *failure)
{
	json_t *record = metadata_decode(entry, failure);
	if (!record)
		return -EBADMSG;

	json_t *found = json_object_get(record, "overrides");
	int err = is_object_of_texts(found) ? 0 : metadata_refuse(entry, failure);

	if (!err)
		*overrides = json_incref(found);
	json_decref(record);
	return err;
}

static void take_record(void *context, const struct metadata_result *found)
{
	struct loading *loading = context;
	struct failure failure = { "" };
	int err = found->err;

	if (!err && found->count)
		err = decode(found->entries, &loading->overrides, &failure);
	outcome_record(&loading->outcome, err, found->err ? found->cause : failure.text);
}

int overrides_load(struct control_loop *loop, struct metadata_store *store, json_t **overrides,
		   struct failure *failure)
{
	struct loading loading = { 0 };

	store->ops->get(store, CONFIGURATION_KEY, take_record, &loading);

	int err = control_loop_await(loop, &loading.outcome, failure);
	if (!err)
		*overrides = loading.overrides ?: json_object();
	return err;
}

static void commit_record(void *context, const struct metadata_result *found)
{
	struct storing *storing = context;

	if (found->err) {
		storing->done(storing->context, found->err, found->cause);
	} else {
		struct metadata_entry change = { CONFIGURATION_KEY, storing->record,
						 found->count ? found->entries->version
							      : METADATA_ABSENT };

		storing->store->ops->commit(storing->store, &change, 1, storing->done,
					    storing->context);
	}
	free(storing->record);
	free(storing);
}

void overrides_store(struct metadata_store *store, json_t *overrides, completion_fn *done,
		     void *context)
{
	struct storing *storing = HEAP_NEW(struct storing);

	*storing =
		(struct storing){ store, metadata_encode(json_pack("{sO}", "overrides", overrides)),
				  done, context };
	/* The version is read each time, as a commit that failed may have raised it. */
	store->ops->get(store, CONFIGURATION_KEY, commit_record, storing);
}

int overrides_apply(json_t *overrides, struct settings *settings, struct failure *failure)
{
	struct settings trial = *settings;
	const char *key;
	json_t *value;

	json_object_foreach (overrides, key, value) {
		const struct setting *setting =
			settings_override(&trial, key, json_string_value(value), failure);

		if (setting)
			setting_copy(setting, &trial, settings);
	}
	return settings_check_together(settings, failure);
}

void overrides_log(json_t *overrides, const struct settings *settings)
{
	struct settings trial = *settings;
	struct failure failure;
	const char *key;
	json_t *value;

	json_object_foreach (overrides, key, value) {
		if (settings_override(&trial, key, json_string_value(value), &failure))
			LOG_INFO("settings: %s=%s, by an override", key, json_string_value(value));
		else
			LOG_WARN("settings: an override is ignored: %s", failure.text);
	}
}
