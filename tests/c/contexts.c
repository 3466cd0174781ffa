/* Codes, settings, contexts and devices. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rig.h"

TEST(codes_have_names_and_the_library_a_version) {
  CHECK_TEXT(heddle_code_name(HEDDLE_CODE_OK), "ok");
  CHECK_TEXT(heddle_code_name(HEDDLE_CODE_PEER_LOST), "peer_lost");
  CHECK_TEXT(heddle_code_name(HEDDLE_CODE_PRIOR_FAILED), "prior_failed");
  CHECK_TEXT(heddle_code_name(-1), "unknown");
  /* This fails when heddle::Code gains one that C lacks. */
  CHECK_TEXT(heddle_code_name(HEDDLE_CODE_HANDLER_FAILED + 1), "unknown");
  CHECK_TEXT(heddle_version(), HEDDLE_VERSION);
}

static void* fail_elsewhere(void* unused) {
  uint64_t bytes;
  CHECK_TEXT(heddle_last_error(), "");
  FAILS(heddle_parse_size("theirs", &bytes), INVALID_ARGUMENT, "theirs");
  return unused;
}

TEST(the_last_error_is_each_threads_own_and_outlasts_successes) {
  uint64_t bytes = 1;
  pthread_t thread;
  FAILS(heddle_parse_size("ours", &bytes), INVALID_ARGUMENT, "heddle_parse_size: ");
  CHECK_EQUAL(bytes, 0);
  OK(heddle_parse_size("1.5 MiB", &bytes));
  CHECK_EQUAL(bytes, 3 << 19);
  CHECK(pthread_create(&thread, NULL, fail_elsewhere, NULL) == 0 && pthread_join(thread, NULL) == 0);
  CHECK_CONTAINS(heddle_last_error(), "ours");
}

TEST(a_very_long_error_is_cut) {
  static char origin[10000];
  heddle_settings* settings;
  memset(origin, 'x', sizeof origin - 1);
  OK(heddle_settings_create(&settings));
  FAILS(heddle_settings_set(settings, "wait.spin", "soon", origin), INVALID_SETTING, "xxxx");
  CHECK_EQUAL(strlen(heddle_last_error()), 4095);
  heddle_settings_destroy(settings);
}

static heddle_setting entry_named(const heddle_settings* settings, const char* key) {
  heddle_setting entry = {.size = sizeof entry, .key = ""};
  for (size_t index = 0; strcmp(entry.key, key) != 0; ++index) OK(heddle_settings_entry(settings, index, &entry));
  return entry;
}

TEST(settings_are_set_listed_and_copied) {
  heddle_settings* settings;
  heddle_settings* copy;
  const char* value;
  OK(heddle_settings_create(&settings));
  CHECK_TEXT(entry_named(settings, "provider").value, "auto");
  OK(heddle_settings_set(settings, "memory.copy_limit", "2K", "a flag"));
  OK(heddle_settings_copy(settings, &copy));
  OK(heddle_settings_set(settings, "memory.copy_limit", "3K", NULL));
  OK(heddle_settings_get(settings, "memory.copy_limit", &value));
  CHECK_TEXT(value, "3072");
  CHECK_TEXT(entry_named(settings, "memory.copy_limit").origin, "code");
  heddle_settings_destroy(settings);

  heddle_setting entry = entry_named(copy, "memory.copy_limit");
  CHECK_TEXT(entry.value, "2048");
  CHECK_TEXT(entry.origin, "a flag");
  CHECK_TEXT(entry.readable, "2 KiB");
  const size_t count = heddle_settings_count(copy);
  OK(heddle_settings_entry(copy, count - 1, &entry));
  FAILS(heddle_settings_entry(copy, count, &entry), INVALID_ARGUMENT, "index is");
  heddle_settings_destroy(copy);
}

TEST(a_bad_setting_is_a_status) {
  heddle_settings* settings;
  const char* value = "";
  OK(heddle_settings_create(&settings));
  FAILS(heddle_settings_set(settings, "wait.spinn", "1ms", NULL), INVALID_SETTING, "wait.spinn");
  FAILS(heddle_settings_set(settings, "wait.spin", "soon", "a flag"), INVALID_SETTING, "a flag");
  FAILS(heddle_settings_get(settings, "colour", &value), INVALID_SETTING, "colour");
  CHECK(value == NULL);

  OK(heddle_settings_set(settings, "provider", "pigeon", NULL));
  const heddle_context_options options = {.size = sizeof options, .settings = settings};
  heddle_context* context = (heddle_context*)settings;
  FAILS(heddle_context_create(&options, &context), INVALID_SETTING, "pigeon");
  CHECK(context == NULL);
  heddle_settings_destroy(settings);
}

TEST(settings_load_from_a_file_and_the_environment) {
  char file[] = "/tmp/heddle-c-XXXXXX";
  heddle_settings* settings;
  const int descriptor = mkstemp(file);
  CHECK(dprintf(descriptor, "[protocol]\nbacklog = 77\n") > 0 && close(descriptor) == 0);
  const heddle_code loaded = heddle_settings_load(file, &settings);
  CHECK(unlink(file) == 0);
  OK(loaded);
  CHECK_TEXT(entry_named(settings, "protocol.backlog").value, "77");
  CHECK_CONTAINS(entry_named(settings, "protocol.backlog").origin, file);
  CHECK_TEXT(entry_named(settings, "provider").origin, "HEDDLE_PROVIDER");
  heddle_settings_destroy(settings);
  FAILS(heddle_settings_load(file, &settings), INVALID_SETTING, file);
  CHECK(settings == NULL);

  heddle_context* context;
  OK(heddle_context_create(NULL, &context));
  CHECK_TEXT(entry_named(heddle_context_settings(context), "provider").value, provider());
  heddle_context_destroy(context);
}

static void note_colour_warning(void* user, heddle_level level, const char* line) {
  if (strstr(line, "HEDDLE_COLOUR")) *(heddle_level*)user = level;
}

TEST(what_loading_passed_over_is_listed_and_logged) {
  heddle_settings* settings;
  CHECK(setenv("HEDDLE_COLOUR", "red", 1) == 0);
  OK(heddle_settings_load(NULL, &settings));
  CHECK(unsetenv("HEDDLE_COLOUR") == 0);
  CHECK_CONTAINS(heddle_settings_warning(settings, 0), "HEDDLE_COLOUR");
  CHECK(heddle_settings_warning(settings, 1) == NULL);

  heddle_level level = -1;
  heddle_context* context;
  const heddle_context_options options = {
      .size = sizeof options, .settings = settings, .log = note_colour_warning, .log_user = &level};
  OK(heddle_context_create(&options, &context));
  CHECK_EQUAL(level, HEDDLE_LEVEL_WARNING);
  heddle_settings_destroy(settings);
  heddle_context_destroy(context);
}

typedef struct Survey {
  heddle_context* context;
  int usable_devices;
  int reports;
} Survey;

static void note_step(void* user, const heddle_report* report) {
  ++((Survey*)user)->reports;
  CHECK_EQUAL(report->size, sizeof *report);
  CHECK(report->step[0] != '\0' && report->grade >= HEDDLE_GRADE_OK && report->grade <= HEDDLE_GRADE_FAILED);
}

static void examine_first_device(void* user, const heddle_device_info* device) {
  Survey* survey = user;
  if (device->problem || survey->usable_devices++ != 0) return;
  CHECK_EQUAL(device->size, sizeof *device);
  CHECK_TEXT(device->provider, provider());
  if (provider_is("verbs")) {
    CHECK_TEXT(device->name, "mlx5_0");
    CHECK_EQUAL(device->flags, HEDDLE_DEVICE_IS_RDMA | HEDDLE_DEVICE_IS_EMULATED | HEDDLE_DEVICE_IS_AUTOMATIC);
    CHECK(detail_named(device->details, device->detail_count, "ports.1.state") != NULL);
  } else {
    CHECK_EQUAL(device->flags, HEDDLE_DEVICE_IS_AUTOMATIC);
  }
  OK(heddle_context_examine(survey->context, device->provider, device->name, note_step, survey));
}

TEST(devices_are_visited_and_examined) {
  Survey survey = {.context = context_with(NULL, NULL)};
  OK(heddle_context_devices(survey.context, examine_first_device, &survey));
  CHECK(survey.usable_devices > 0);
  CHECK((survey.reports > 0) == provider_is("verbs"));
  FAILS(heddle_context_examine(survey.context, "pigeon", "loft", note_step, &survey), INVALID_SETTING, "pigeon");
  heddle_context_destroy(survey.context);
}

static void expect_no_monitor(void* user, const heddle_report* report) {
  ++*(int*)user;
  CHECK_EQUAL(report->grade, HEDDLE_GRADE_NOTE);
  CHECK_TEXT(report->step, "userfaultfd");
  CHECK_CONTAINS(report->cause, "memory.cache is off");
  CHECK_CONTAINS(report->remedy, "auto");
}

TEST(the_host_is_examined) {
  heddle_context* context = context_with("memory.cache", "off");
  int reports = 0;
  OK(heddle_context_examine_host(context, expect_no_monitor, &reports));
  CHECK_EQUAL(reports, 1);
  heddle_context_destroy(context);
}
