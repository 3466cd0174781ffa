/* Usage: c-api [--only NAME | --except NAME], where NAME is that of a test or its file.
 * HEDDLE_PROVIDER names the provider. packets.c needs Ethernet ports and device.c a GPU, so they run only if they are
 * named. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rig.h"

static struct {
  const char* file;
  const char* name;
  void (*body)(void);
} tests[256];
static size_t test_count;

__attribute__((format(printf, 3, 4))) static void fail_at(const char* file, int line, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s:%d: FAILED: ", file, line);
  vfprintf(stderr, format, arguments);
  fputs("\n", stderr);
  va_end(arguments);
  _exit(1);
}

void enrol_test(const char* file, const char* name, void (*body)(void)) {
  CHECK(test_count < COUNT(tests));
  tests[test_count].file = basename(file);
  tests[test_count].name = name;
  tests[test_count++].body = body;
}

void spoil_last_error(void) { heddle_settings_count(NULL); }

void check_true(const char* file, int line, const char* source, bool holds) {
  if (!holds) fail_at(file, line, "%s", source);
}

void check_number(const char* file, int line, const char* source, uint64_t number, uint64_t expected) {
  if (number != expected) fail_at(file, line, "%s is %" PRIu64 ", not %" PRIu64, source, number, expected);
}

void check_text(const char* file, int line, const char* source, const char* text, const char* expected, bool is_whole) {
  if (text && (is_whole ? strcmp(text, expected) == 0 : strstr(text, expected) != NULL)) return;
  fail_at(file, line, "%s is \"%s\", which %s \"%s\"", source, text ? text : "(NULL)", is_whole ? "is not" : "lacks",
          expected);
}

void check_code(const char* file, int line, const char* source, heddle_code code, heddle_code expected,
                const char* cause) {
  if (code != expected) {
    fail_at(file, line, "%s gave %s, not %s. The last error is: %s", source, heddle_code_name(code),
            heddle_code_name(expected), heddle_last_error());
  }
  if (cause) check_text(file, line, "the last error", heddle_last_error(), cause, false);
}

int main(int argc, char** argv) {
  const char* option = argc == 3 ? argv[1] : "";
  if (strcmp(option, "--peer") == 0) return run_doomed_peer(argv[2]);
  const bool only = strcmp(option, "--only") == 0;
  CHECK(argc == 1 || only || strcmp(option, "--except") == 0);

  size_t passed = 0;
  for (size_t index = 0; index < test_count; ++index) {
    if (!only && (strcmp(tests[index].file, "packets.c") == 0 || strcmp(tests[index].file, "device.c") == 0)) continue;
    if (argc == 3 && (strcmp(tests[index].file, argv[2]) == 0 || strcmp(tests[index].name, argv[2]) == 0) != only)
      continue;
    fprintf(stderr, "%s: %s\n", tests[index].file, tests[index].name);
    tests[index].body();
    ++passed;
  }
  if (passed == 0) fail_at(__FILE__, __LINE__, "no test was chosen");
  printf("%zu tests passed\n", passed);
  return 0;
}
