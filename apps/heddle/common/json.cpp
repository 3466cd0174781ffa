#include "common/json.hpp"

#include <stdexcept>

namespace heddle::app {

namespace {

/// The version of all that heddle processes say to each other, the messages of a run included.
constexpr int protocol = 4;

/// Names from peers and devices need not be valid UTF-8.
std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', false, Json::error_handler_t::replace); }

}  // namespace

void require(bool condition) {
  if (!condition) throw std::invalid_argument("malformed message");
}

std::string document(const Json& json) { return dump(json, 2) + "\n"; }

std::string json_line(const Json& json) { return dump(json, -1) + "\n"; }

std::string error_document(std::string_view message) { return document({{"schema", schema}, {"error", message}}); }

std::string encode(Json message) {
  message["heddle"] = protocol;
  return dump(message, -1);
}

Json parse_message(std::string_view text) {
  Json message = parse_json(text);
  require(whole(message.at("heddle")) == protocol);
  return message;
}

}  // namespace heddle::app
