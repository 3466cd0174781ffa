/* A context holds settings, the log, loaded plugins and registered memory, for the workers made from it. Any thread may
 * make these calls. */
#ifndef HEDDLE_C_CONTEXT_H
#define HEDDLE_C_CONTEXT_H

#include "heddle/c/base.h"

typedef int heddle_level;
enum { HEDDLE_LEVEL_DEBUG = 0, HEDDLE_LEVEL_INFO = 1, HEDDLE_LEVEL_WARNING = 2, HEDDLE_LEVEL_ERROR = 3 };

/* Called from any thread that uses the context, one call at a time. It must not call Heddle. */
typedef void (*heddle_log_fn)(void* user, heddle_level level, const char* line);

typedef struct heddle_context_options {
  size_t size;
  const heddle_settings* settings; /* copied; by default, those that heddle_settings_load(NULL, ...) gives */
  heddle_log_fn log;               /* takes the log in place of standard error */
  void* log_user;                  /* must stay valid until all that was made from the context is gone too */
} heddle_context_options;

/* Fails if `provider` names a plugin that is unknown, missing or built for another ABI. */
HEDDLE_C_API heddle_code heddle_context_create(const heddle_context_options* options, heddle_context** context);
/* Its workers and memory stay usable. */
HEDDLE_C_API void heddle_context_destroy(heddle_context* context);

/* They belong to the context. */
HEDDLE_C_API const heddle_settings* heddle_context_settings(const heddle_context* context);

/* A device of a provider, or the reason why that provider has none. */
typedef struct heddle_device_info {
  size_t size;
  const char* provider;         /* a value for the `provider` setting, such as "verbs" or "ofi:tcp" */
  const char* name;             /* "" if the provider has no device at all */
  const char* problem;          /* why it cannot be used; NULL if it can */
  const heddle_detail* details; /* those of its parts have dotted names, such as "ports.1.state" */
  size_t detail_count;
  uint64_t flags; /* HEDDLE_DEVICE_IS_* */
} heddle_device_info;
enum {
  HEDDLE_DEVICE_IS_RDMA = 1 << 0,
  HEDDLE_DEVICE_IS_EMULATED = 1 << 1, /* software stands in for a card, so timings mean nothing */
  HEDDLE_DEVICE_IS_AUTOMATIC = 1 << 2 /* `auto` may choose it; otherwise its provider must be named */
};

/* The device and its strings are valid during the call, which may examine it. */
typedef void (*heddle_device_fn)(void* user, const heddle_device_info* device);

/* Visits the devices of the providers that the `provider` setting allows, best first. Loads their plugins. */
HEDDLE_C_API heddle_code heddle_context_devices(const heddle_context* context, heddle_device_fn visit, void* user);

typedef int heddle_grade;
enum {
  HEDDLE_GRADE_OK = 0,
  HEDDLE_GRADE_NOTE = 1,    /* the step does not apply; not an error */
  HEDDLE_GRADE_WARNING = 2, /* something is slow or out of use, perhaps on purpose */
  HEDDLE_GRADE_FAILED = 3
};

/* The result of one diagnostic step. */
typedef struct heddle_report {
  size_t size;
  const char* step;   /* such as "completion_queue" */
  const char* cause;  /* what was seen */
  const char* remedy; /* what to try; "" if all is well */
  heddle_grade grade;
  int reserved;
} heddle_report;

/* The report and its strings are valid during the call. */
typedef void (*heddle_report_fn)(void* user, const heddle_report* report);

/* Has a provider try each step on a device, both as heddle_context_devices names them, and reports each as it is made.
 * A provider may have no steps. It may take seconds, and sends nothing beyond this host. A failed step does not fail
 * the call. */
HEDDLE_C_API heddle_code heddle_context_examine(const heddle_context* context, const char* provider, const char* device,
                                                heddle_report_fn report, void* user);
/* Likewise for what the library itself needs of this host. That starts the unmap monitor. */
HEDDLE_C_API heddle_code heddle_context_examine_host(const heddle_context* context, heddle_report_fn report,
                                                     void* user);

#endif
