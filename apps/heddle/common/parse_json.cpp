// nlohmann's own parsers take quadratic time: with a callback in the objects of an array, and always in the keys of an
// ordered object, whose values they also copy whenever it grows.
#include <fmt/core.h>

#include <stdexcept>
#include <vector>

#include "common/json.hpp"

namespace heddle::app {

namespace {

/// Copying or printing a value recurses.
constexpr std::size_t max_json_depth = 12;
/// Finding a key takes a look at each.
constexpr std::size_t max_json_keys = 256;

/// Takes the events of `Json::sax_parse`, and moves each value into its place once.
class JsonBuilder {
 public:
  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(Json::number_integer_t value) { return add(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return add(value); }
  bool number_float(Json::number_float_t value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& value) { return add(std::move(value)); }

  bool start_array(std::size_t /*size*/) { return enter(); }
  bool end_array() { return add(std::move(leave().values)); }

  bool start_object(std::size_t /*size*/) { return enter(); }
  bool key(std::string& name) {
    if (levels_.back().keys.size() == max_json_keys) {
      throw std::length_error(fmt::format("it has an object of more than {} keys", max_json_keys));
    }
    levels_.back().keys.push_back(std::move(name));
    return true;
  }
  bool end_object() {
    Level level = leave();
    Json::object_t object;
    object.reserve(level.keys.size());
    for (std::size_t at = 0; at < level.keys.size(); ++at) object[level.keys[at]] = std::move(level.values[at]);
    return add(std::move(object));
  }

  template <class Exception>
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Exception& error) {
    throw error;
  }

  Json take_result() { return std::move(levels_.front().values.front()); }

 private:
  /// An array or object that has not ended yet.
  struct Level {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    levels_.back().values.push_back(std::move(value));
    return true;
  }

  bool enter() {
    if (levels_.size() > max_json_depth) {
      throw std::length_error(fmt::format("it is nested more than {} deep", max_json_depth));
    }
    levels_.emplace_back();
    return true;
  }

  Level leave() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    return level;
  }

  std::vector<Level> levels_ = std::vector<Level>(1);  ///< The first takes the whole document.
};

}  // namespace

Json parse_json(std::string_view text) {
  JsonBuilder builder;
  Json::sax_parse(text, &builder);
  return builder.take_result();
}

}  // namespace heddle::app
