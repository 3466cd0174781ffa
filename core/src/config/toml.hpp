#pragma once

// Some of toml++'s assertions fail on bad input, such as "[=]", just before it would report the fault. A build that
// takes it as headers alone must not abort the program for that.
#define TOML_ASSERT(condition) static_assert(true)

#include <toml++/toml.h>
