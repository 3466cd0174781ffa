/// All the JSON that the command writes and reads, behind one header so that the library's is compiled once.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compare/comparison.hpp"
#include "measure/plan.hpp"
#include "measure/report.hpp"
#include "side/job.hpp"

namespace heddle::app {

/// What --json prints.
std::string document(const Report& report);
std::string document(const Comparison& comparison);
std::string error_document(std::string_view message);

/// One line for another heddle process. A `Message` is a `Plan`, `Report`, `Job`, `Answer` or `Request`.
template <class Message>
std::string encode(const Message& message);

/// Nothing if the text is not such a message. It may come from anyone.
template <class Message>
std::optional<Message> decode(std::string_view text);

}  // namespace heddle::app
