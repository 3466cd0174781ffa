#pragma once

/// Marks what the shared library exports.
#define HEDDLE_API __attribute__((visibility("default")))
