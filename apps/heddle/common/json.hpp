/// What all of the command's JSON shares. Each folder has the `to_json` and `from_json` of its own types.
#pragma once

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace heddle::app {

using Json = nlohmann::ordered_json;

/// The version of the documents, which scripts read.
inline constexpr int schema = 1;

/// For a `from_json`: throws unless it holds.
void require(bool condition);

/// The library would convert a negative, fractional or oversized number without complaint.
template <class Integer = std::uint64_t>
Integer whole(const Json& value) {
  require(value.is_number_unsigned() && value.get<std::uint64_t>() <= std::numeric_limits<Integer>::max());
  return value.get<Integer>();
}

/// Takes time and memory in proportion to the text, which may come from anyone. Throws if it is not JSON, is nested
/// more than 12 deep, or has an object of more than 256 keys.
Json parse_json(std::string_view text);

/// What --json prints.
std::string document(const Json& json);
/// The same, on one line.
std::string json_line(const Json& json);
std::string error_document(std::string_view message);

/// One line for another heddle process.
std::string encode(Json message);
/// The reverse. Throws if it is from another version.
Json parse_message(std::string_view text);

/// Nothing if the text is not such a message.
template <class Message>
std::optional<Message> decode(std::string_view text) try {
  Message message;
  from_json(parse_message(text), message);
  return message;
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace heddle::app
