/* Pulsar's hash of a message's key. Applications name ranges of it, so it must match exactly. */
#pragma once

#include "dataplane/wire/entry_facts.h"

#define KEY_HASH_MAX UINT16_MAX

/* Of the ordering key, else the key, else a constant. Never 0. */
uint16_t key_hash_of(const struct entry_facts *facts);
