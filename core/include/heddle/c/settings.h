/* The value of every setting: see docs/settings.md for the keys. Many threads may read one heddle_settings while none
 * changes it. The strings that it gives are valid until it is changed or destroyed. */
#ifndef HEDDLE_C_SETTINGS_H
#define HEDDLE_C_SETTINGS_H

#include "heddle/c/base.h"

typedef struct heddle_setting {
  size_t size;
  const char* key;
  const char* value;    /* in plain form: sizes in bytes, times in nanoseconds with "ns", choices in lower case */
  const char* origin;   /* "default", a file and line, an environment variable, or the one given with the value */
  const char* readable; /* the value for people, such as "64 KiB" */
} heddle_setting;

/* The defaults alone: no file or environment variable is read. */
HEDDLE_C_API heddle_code heddle_settings_create(heddle_settings** settings);
/* The defaults, then a file, then the HEDDLE_* variables. If `file` is NULL, it is the one named by HEDDLE_CONFIG, or
 * else ./heddle.toml if that exists. A ./heddle.toml that was not named is refused if it sets a "plugin." key or lists
 * a third party's provider. */
HEDDLE_C_API heddle_code heddle_settings_load(const char* file, heddle_settings** settings);
HEDDLE_C_API heddle_code heddle_settings_copy(const heddle_settings* settings, heddle_settings** copy);
HEDDLE_C_API void heddle_settings_destroy(heddle_settings* settings);

/* `origin` says in messages where the value came from. NULL stands for "code". */
HEDDLE_C_API heddle_code heddle_settings_set(heddle_settings* settings, const char* key, const char* value,
                                             const char* origin);
HEDDLE_C_API heddle_code heddle_settings_get(const heddle_settings* settings, const char* key, const char** value);

HEDDLE_C_API size_t heddle_settings_count(const heddle_settings* settings);
/* `index` must be below that count. */
HEDDLE_C_API heddle_code heddle_settings_entry(const heddle_settings* settings, size_t index, heddle_setting* entry);

/* A warning from loading, such as an unknown HEDDLE_* variable, or NULL after the last. A context logs these. */
HEDDLE_C_API const char* heddle_settings_warning(const heddle_settings* settings, size_t index);

/* Reads a size as settings do: "65537", "64K", "1 MiB". K, M and G count in 1024s. */
HEDDLE_C_API heddle_code heddle_parse_size(const char* text, uint64_t* bytes);

#endif
