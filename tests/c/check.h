/* Tests and checks, for C. The first check that fails ends the program. */
#ifndef HEDDLE_TESTS_C_CHECK_H
#define HEDDLE_TESTS_C_CHECK_H

#include <heddle/heddle.h>
#include <string.h>

/* The promise is the test's name in words, and the function's too. */
#define TEST(promise)                                                                                         \
  static void promise(void);                                                                                  \
  __attribute__((constructor)) static void enrol_##promise(void) { enrol_test(__FILE__, #promise, promise); } \
  static void promise(void)

#define CHECK(condition) check_true(__FILE__, __LINE__, #condition, condition)
#define CHECK_EQUAL(number, expected) check_number(__FILE__, __LINE__, #number, number, expected)
#define CHECK_TEXT(text, expected) check_text(__FILE__, __LINE__, #text, text, expected, true)
#define CHECK_CONTAINS(text, part) check_text(__FILE__, __LINE__, #text, text, part, false)
#define OK(call) check_code(__FILE__, __LINE__, #call, call, HEDDLE_CODE_OK, NULL)
#define PENDING(call) check_code(__FILE__, __LINE__, #call, call, HEDDLE_CODE_PENDING, NULL)
/* The call gives HEDDLE_CODE_<code>, and the message of that very failure has `cause` in it. */
#define FAILS(call, code, cause) \
  (spoil_last_error(), check_code(__FILE__, __LINE__, #call, call, HEDDLE_CODE_##code, cause))

void enrol_test(const char* file, const char* name, void (*body)(void));
void spoil_last_error(void);

void check_true(const char* file, int line, const char* source, bool holds);
void check_number(const char* file, int line, const char* source, uint64_t number, uint64_t expected);
void check_text(const char* file, int line, const char* source, const char* text, const char* expected, bool is_whole);
void check_code(const char* file, int line, const char* source, heddle_code code, heddle_code expected,
                const char* cause);

#endif
